//! The program's sockets that talk to each other.
//!
//! Linux delivers loopback data before `send` returns, unless TCP holds it back until a real timer
//! fires. Virtual time would skip over that delay, so everything that causes it is turned off.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::FromRawFd;

/// A fixed size stops Linux from tuning the window by real time. It is the most that every
/// kernel's default `rmem_max` allows.
const RECEIVE_BUFFER: c_int = 212_992;
/// A congestion control that every kernel has, and that does not look at the time.
const RENO: [u8; 4] = *b"reno";

#[derive(Default)]
pub(crate) struct Loopback {
    /// The ports that the program has bound sockets to.
    bound: BTreeSet<u16>,
    /// The ports of this machine that the program has connected or sent to.
    called: BTreeSet<u16>,
    /// The connections that it has made to this machine and not accepted, by their own port.
    unaccepted: BTreeMap<u16, c_int>,
    /// The other end of each connection that it has both made and accepted.
    peers: BTreeMap<c_int, c_int>,
    /// The ports of those connections, the lower first. They identify copies of the descriptors.
    own: BTreeSet<[u16; 2]>,
}

impl Loopback {
    pub(crate) fn bound(&mut self, fd: c_int) {
        self.bound.extend(addresses(fd).0.map(|own| own.port()));
    }

    /// Call it when a connection has been started or a datagram sent to a port of this machine.
    pub(crate) fn called(&mut self, fd: c_int, port: u16) {
        self.called.insert(port);
        if option(fd, libc::SO_PROTOCOL) == Some(libc::IPPROTO_TCP)
            && let Some(own) = addresses(fd).0
        {
            self.unaccepted.insert(own.port(), fd);
            send_at_once(fd);
        }
    }

    pub(crate) fn accepted(&mut self, fd: c_int) {
        if let (Some(own), Some(peer)) = addresses(fd)
            && peer.ip().to_canonical().is_loopback()
            && let Some(client) = self.unaccepted.remove(&peer.port())
        {
            self.peers.extend([(fd, client), (client, fd)]);
            self.own.insert(ports(own, peer));
            send_at_once(fd);
        }
    }

    pub(crate) fn closed(&mut self, fd: c_int) {
        match self.peers.remove(&fd) {
            Some(peer) => _ = self.peers.remove(&peer),
            None => self.unaccepted.retain(|_, client| *client != fd),
        }
    }

    /// Sends the acknowledgements that both ends have delayed. Call it after each read and write.
    pub(crate) fn acknowledge(&self, fd: c_int) {
        for end in self.peers.get(&fd).into_iter().flat_map(|&peer| [peer, fd]) {
            set_option(end, libc::IPPROTO_TCP, libc::TCP_QUICKACK, 1 as c_int);
        }
    }

    pub(super) fn has_called(&self, port: u16) -> bool {
        self.called.contains(&port)
    }

    pub(super) fn has_bound(&self, address: SocketAddr) -> bool {
        address.ip().to_canonical().is_loopback() && self.bound.contains(&address.port())
    }

    pub(super) fn has_both_ends(&self, own: SocketAddr, peer: SocketAddr) -> bool {
        peer.ip().to_canonical().is_loopback() && self.own.contains(&ports(own, peer))
    }
}

fn ports(one: SocketAddr, other: SocketAddr) -> [u16; 2] {
    [one.port().min(other.port()), one.port().max(other.port())]
}

fn send_at_once(fd: c_int) {
    set_option(fd, libc::IPPROTO_TCP, libc::TCP_NODELAY, 1 as c_int);
    set_option(fd, libc::IPPROTO_TCP, libc::TCP_CONGESTION, RENO);
    set_option(fd, libc::SOL_SOCKET, libc::SO_RCVBUF, RECEIVE_BUFFER);
}

/// A socket's own address and its peer's, if it is an internet socket and has them.
pub(super) fn addresses(fd: c_int) -> (Option<SocketAddr>, Option<SocketAddr>) {
    // SAFETY: the descriptor is open, and is not closed here.
    let socket = ManuallyDrop::new(unsafe { TcpStream::from_raw_fd(fd) });
    (socket.local_addr().ok(), socket.peer_addr().ok())
}

/// A socket's option. `T` must be a C type for which any bytes are valid.
pub(crate) fn option<T: Copy>(fd: c_int, name: c_int) -> Option<T> {
    let (mut value, mut bytes) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as u32);
    // SAFETY: the kernel writes at most that many bytes.
    unsafe {
        (libc::getsockopt(
            fd,
            libc::SOL_SOCKET,
            name,
            value.as_mut_ptr().cast(),
            &mut bytes,
        ) == 0)
            .then(|| value.assume_init())
    }
}

fn set_option<T>(fd: c_int, level: c_int, name: c_int, value: T) {
    // SAFETY: the kernel reads that many bytes.
    unsafe {
        libc::setsockopt(
            fd,
            level,
            name,
            (&raw const value).cast(),
            size_of::<T>() as u32,
        )
    };
}
