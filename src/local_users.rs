//! Restricts an unauthenticated loopback address to certain users of this machine.
//!
//! Binding to loopback keeps other machines out, but not other local users. [`LocalUsers`] asks
//! the kernel which user owns the client's socket, so clients need no credentials.

use std::{io, net::SocketAddr, sync::Arc};

/// The allowed user IDs: Chancery's own user, root, and the users given with `--allow-user`.
#[derive(Clone)]
pub(crate) struct LocalUsers(Arc<[u32]>);

impl LocalUsers {
    pub fn new(allowed: &[u32]) -> Self {
        Self([0, rustix::process::geteuid().as_raw()].iter().chain(allowed).copied().collect())
    }

    /// Fails unless the connection from `peer` to `local` was opened by an allowed user.
    pub fn check(&self, peer: SocketAddr, local: SocketAddr) -> Result<(), String> {
        match owner(peer, local) {
            Ok(user) if self.0.contains(&user) => Ok(()),
            Ok(user) => Err(format!(
                "only Chancery's own user and root may call this address; to allow user {user}, \
                 start `chancery serve` with --allow-user {user}"
            )),
            Err(error) => Err(format!("cannot tell which user is calling: {error}")),
        }
    }
}

/// Returns the ID of the user who owns the socket from `peer` to `local`. See `sock_diag(7)`.
#[cfg(target_os = "linux")]
fn owner(peer: SocketAddr, local: SocketAddr) -> io::Result<u32> {
    use std::net::IpAddr;

    use rustix::net::{
        self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink,
    };

    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const NLM_F_REQUEST: u16 = 1;
    const IPPROTO_TCP: u8 = 6;
    const TCP_LISTEN: u8 = 10;
    /// The byte offsets of the fields of `inet_diag_msg` in the reply.
    const STATE: usize = 17;
    const USER: usize = 80;
    const INODE: usize = 84;

    let family = if peer.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let address = |it: SocketAddr| match it.ip() {
        IpAddr::V4(it) => [&it.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(it) => it.octets().into(),
    };
    let request: [&[u8]; 12] = [
        // nlmsghdr: length, type, flags, and no sequence number or port.
        &72_u32.to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &[0; 8],
        // inet_diag_req_v2: in any state, on any interface, and with no cookie.
        &[family.as_raw() as u8, IPPROTO_TCP, 0, 0],
        &[0xff; 4],
        &peer.port().to_be_bytes(),
        &local.port().to_be_bytes(),
        &address(peer),
        &address(local),
        &[0; 4],
        &[0xff; 8],
    ];
    let (kind, protocol) = (SocketType::DGRAM, Some(netlink::SOCK_DIAG));
    let socket = net::socket_with(AddressFamily::NETLINK, kind, SocketFlags::CLOEXEC, protocol)?;
    net::send(&socket, &request.concat(), SendFlags::empty())?;
    let mut reply = [0; 128];
    net::recv(&socket, &mut reply, RecvFlags::DONTWAIT)?;

    let word = |at: usize| u32::from_ne_bytes([0, 1, 2, 3].map(|it| reply[at + it]));
    // The kernel reports a closed socket as owned by root, with no inode.
    let is_open = reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes()
        && reply[STATE] != TCP_LISTEN
        && word(INODE) != 0;
    is_open.then(|| word(USER)).ok_or_else(no_owner_error)
}

/// Returns the ID of the user who owns the socket from `peer` to `local`, using `lsof`. Unless
/// Chancery runs as root, `lsof` lists only the sockets of Chancery's own user.
#[cfg(not(target_os = "linux"))]
fn owner(peer: SocketAddr, local: SocketAddr) -> io::Result<u32> {
    let mut lsof = std::process::Command::new("lsof");
    let output = lsof.args(["-nP", "-Fun", &format!("-iTCP@{peer}")]).output()?;
    let (text, wanted) = (String::from_utf8_lossy(&output.stdout), format!("n{peer}->{local}"));
    // For each process, `lsof` prints a line with its user and then a line for each socket.
    let (before, _) = text.split_once(&format!("\n{wanted}\n")).ok_or_else(no_owner_error)?;
    before
        .lines()
        .rev()
        .find_map(|it| it.strip_prefix('u')?.parse().ok())
        .ok_or_else(no_owner_error)
}

fn no_owner_error() -> io::Error {
    io::Error::other("found no process that owns the connection")
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_has_an_owner_until_it_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let local = listener.local_addr().unwrap();
        let client = TcpStream::connect(local).unwrap();
        let (_server, peer) = listener.accept().unwrap();
        assert_eq!(owner(peer, local).unwrap(), rustix::process::geteuid().as_raw());
        assert!(LocalUsers([].into()).check(peer, local).unwrap_err().contains("--allow-user"));
        drop(client);
        assert!(LocalUsers::new(&[]).check(peer, local).is_err());
    }
}
