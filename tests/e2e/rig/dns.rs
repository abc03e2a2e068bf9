//! A DNS server that answers with the records that it is given.

use std::{
    net::Ipv4Addr,
    sync::{Arc, Mutex},
};

use tokio::net::UdpSocket;

const A: u8 = 1;
const TXT: u8 = 16;

#[derive(Clone)]
pub struct Dns {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    records: Vec<(String, u8, Vec<u8>)>,
    asked: Vec<String>,
    /// The names for which it answers SERVFAIL.
    failing: Vec<String>,
}

impl Dns {
    pub async fn start() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let dns = Self { port: socket.local_addr().unwrap().port(), state: Arc::default() };
        let serving = dns.clone();
        tokio::spawn(async move {
            let mut query = [0; 1500];
            while let Ok((length, from)) = socket.recv_from(&mut query).await {
                socket.send_to(&serving.answer(&query[..length]), from).await.unwrap();
            }
        });
        dns
    }

    pub fn address(&self, name: &str, address: &str) {
        let data = address.parse::<Ipv4Addr>().unwrap().octets().into();
        self.state.lock().unwrap().records.push((name.into(), A, data));
    }

    pub fn text(&self, name: &str, text: &str) {
        let data = [&[text.len() as u8], text.as_bytes()].concat();
        self.state.lock().unwrap().records.push((name.into(), TXT, data));
    }

    pub fn clear(&self) {
        let mut state = self.state.lock().unwrap();
        state.records.clear();
        state.failing.clear();
    }

    pub fn fail(&self, name: &str) {
        self.state.lock().unwrap().failing.push(name.into());
    }

    /// How many questions it has had about names with `part` in them.
    pub fn asked(&self, part: &str) -> usize {
        self.state.lock().unwrap().asked.iter().filter(|it| it.contains(part)).count()
    }

    fn answer(&self, query: &[u8]) -> Vec<u8> {
        let (mut at, mut labels) = (12, Vec::new());
        while query[at] > 0 {
            let end = at + 1 + usize::from(query[at]);
            labels.push(String::from_utf8_lossy(&query[at + 1..end]).to_lowercase());
            at = end;
        }
        let (name, kind, mut state) = (labels.join("."), query[at + 2], self.state.lock().unwrap());
        let found: Vec<_> =
            state.records.iter().filter(|it| it.0 == name && it.1 == kind).collect();
        let code = if state.failing.contains(&name) { 2 } else { 0 };
        let header =
            [query[0], query[1], 0x85, 0x80 | code, 0, 1, 0, found.len() as u8, 0, 0, 0, 0];
        let mut reply = [&header, &query[12..at + 5]].concat();
        for (_, kind, data) in found {
            reply.extend([0xc0, 12, 0, *kind, 0, 1, 0, 0, 0, 60, 0, data.len() as u8]);
            reply.extend(data);
        }
        state.asked.push(name);
        reply
    }
}
