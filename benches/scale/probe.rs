//! Detects when a change is live. [`backends`] starts two HTTP servers, and a [`Probe`] sends
//! requests through Envoy until the expected one responds.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{IpAddr, SocketAddr, TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use anyhow::ensure;

/// The pause between requests is 2% of the time waited so far, but at least this long.
const MIN_POLL_INTERVAL: Duration = Duration::from_micros(200);

/// An HTTP server, identified by the status code with which it responds.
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
                thread::spawn(move || serve_connection(socket, status));
            }
        });
        Ok(Backend { address, status })
    };
    Ok([start(200)?, start(202)?])
}

fn serve_connection(mut socket: TcpStream, status: u16) -> io::Result<()> {
    let request = read_http_head(&mut BufReader::new(&socket))?;
    // Close by default, or thousands of Envoy clusters would each keep a connection open.
    let connection = if request.contains("/keep") { "keep-alive" } else { "close" };
    let response =
        format!("HTTP/1.1 {status} OK\r\ncontent-length: 0\r\nconnection: {connection}\r\n\r\n");
    let mut reader = BufReader::new(socket.try_clone()?);
    socket.write_all(response.as_bytes())?;
    if connection == "close" {
        return Ok(());
    }
    loop {
        read_http_head(&mut reader)?;
        socket.write_all(response.as_bytes())?;
    }
}

/// Reads the start line and the headers of an HTTP message.
fn read_http_head(reader: &mut impl BufRead) -> io::Result<String> {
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
    timeout: Duration,
    connection: Option<BufReader<TcpStream>>,
}

impl Probe {
    pub fn new(envoy: SocketAddr, timeout_secs: u64) -> Self {
        Self { envoy, timeout: Duration::from_secs(timeout_secs), connection: None }
    }

    pub fn status(&mut self, host: &str, path: &str) -> io::Result<u16> {
        let mut connection = match self.connection.take() {
            Some(open) => open,
            None => {
                BufReader::new(TcpStream::connect_timeout(&self.envoy, Duration::from_secs(1))?)
            }
        };
        connection.get_ref().set_read_timeout(Some(self.timeout))?;
        connection
            .get_mut()
            .write_all(format!("HEAD {path} HTTP/1.1\r\nhost: {host}\r\n\r\n").as_bytes())?;
        let head = read_http_head(&mut connection)?;
        self.connection = Some(connection).filter(|_| !head.contains("connection: close"));
        head.get(9..12).and_then(|it| it.parse().ok()).ok_or_else(|| io::Error::other(head))
    }

    /// Polls `host` until it responds with the status `wanted`, and returns the time when it did.
    pub fn wait(&mut self, host: &str, wanted: u16) -> anyhow::Result<Instant> {
        let started = Instant::now();
        loop {
            let status = self.status(host, "/");
            if status.as_ref().is_ok_and(|it| *it == wanted) {
                return Ok(Instant::now());
            }
            ensure!(
                started.elapsed() < self.timeout,
                "{host} gives {status:?} after {:?}",
                self.timeout
            );
            thread::sleep(MIN_POLL_INTERVAL.max(started.elapsed() / 50));
        }
    }
}
