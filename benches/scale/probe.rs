//! Two backends, and a client that asks until it gets the right one's answer.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{IpAddr, SocketAddr, TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use anyhow::ensure;

/// The pause between requests is this, or a fiftieth of the wait so far.
const SHORTEST_PAUSE: Duration = Duration::from_micros(200);

/// It is known by the status that it answers with.
#[derive(Clone, Copy)]
pub struct Backend {
    pub address: SocketAddr,
    pub status: u16,
}

pub fn backends(address: IpAddr) -> io::Result<[Backend; 2]> {
    let start = |status: u16| -> io::Result<Backend> {
        let listener = TcpListener::bind((address, 0))?;
        let address = listener.local_addr()?;
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                thread::spawn(move || answer(socket, status));
            }
        });
        Ok(Backend { address, status })
    };
    Ok([start(200)?, start(202)?])
}

fn answer(mut socket: TcpStream, status: u16) -> io::Result<()> {
    let request = head(&mut BufReader::new(&socket))?;
    // Thousands of clusters would each keep a connection open.
    let connection = if request.contains("/keep") { "keep-alive" } else { "close" };
    let response =
        format!("HTTP/1.1 {status} OK\r\ncontent-length: 0\r\nconnection: {connection}\r\n\r\n");
    let mut reader = BufReader::new(socket.try_clone()?);
    socket.write_all(response.as_bytes())?;
    if connection == "close" {
        return Ok(());
    }
    loop {
        head(&mut reader)?;
        socket.write_all(response.as_bytes())?;
    }
}

fn head(reader: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

pub struct Probe {
    envoy: SocketAddr,
    patience: Duration,
    connection: Option<BufReader<TcpStream>>,
}

impl Probe {
    pub fn new(envoy: SocketAddr, patience: u64) -> Self {
        Self { envoy, patience: Duration::from_secs(patience), connection: None }
    }

    pub fn status(&mut self, host: &str, path: &str) -> io::Result<u16> {
        let mut connection = match self.connection.take() {
            Some(open) => open,
            None => {
                BufReader::new(TcpStream::connect_timeout(&self.envoy, Duration::from_secs(1))?)
            }
        };
        connection.get_ref().set_read_timeout(Some(self.patience))?;
        connection
            .get_mut()
            .write_all(format!("HEAD {path} HTTP/1.1\r\nhost: {host}\r\n\r\n").as_bytes())?;
        let head = head(&mut connection)?;
        self.connection = Some(connection).filter(|_| !head.contains("connection: close"));
        head.get(9..12).and_then(|it| it.parse().ok()).ok_or_else(|| io::Error::other(head))
    }

    /// When `host` first answered with `wanted`.
    pub fn wait(&mut self, host: &str, wanted: u16) -> anyhow::Result<Instant> {
        let started = Instant::now();
        loop {
            let status = self.status(host, "/");
            if status.as_ref().is_ok_and(|it| *it == wanted) {
                return Ok(Instant::now());
            }
            ensure!(
                started.elapsed() < self.patience,
                "{host} gives {status:?} after {:?}",
                self.patience
            );
            thread::sleep(SHORTEST_PAUSE.max(started.elapsed() / 50));
        }
    }
}
