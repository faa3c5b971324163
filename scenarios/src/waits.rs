//! Threads that wait for descriptors, and for the world outside the program.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

const HOUR: Duration = Duration::from_secs(3600);
/// More than any pipe or socket holds.
const MANY_BYTES: usize = 12 << 20;

pub(crate) fn run(name: &str) {
    let result = match name {
        "polls" => polls(),
        "timer" => timer(),
        "streams" => streams(),
        "small-writes" => small_writes(),
        "silent-peer" => silent_peer(),
        "outside" => outside(),
        _ => panic!("no wait is called {name:?}"),
    };
    result.unwrap();
}

/// Prints what `work` returns, and how many hours it took.
fn timed<T: std::fmt::Debug>(name: &str, work: impl FnOnce() -> T) {
    let (start, result) = (Instant::now(), work());
    println!(
        "{name}: {result:?} after {:.2} h",
        start.elapsed().div_duration_f64(HOUR)
    );
}

fn file(fd: i32) -> File {
    assert!(fd >= 0, "{}", io::Error::last_os_error());
    // SAFETY: the descriptor is new, so nothing else owns it.
    unsafe { File::from_raw_fd(fd) }
}

fn read_number(mut file: &File) -> u64 {
    let mut bytes = [0; 8];
    file.read_exact(&mut bytes).unwrap();
    u64::from_ne_bytes(bytes)
}

fn hours(hours: i64) -> libc::timespec {
    libc::timespec {
        tv_sec: hours * 3600,
        tv_nsec: 0,
    }
}

/// Waits for up to two hours for a descriptor to be readable, in the call with this name.
fn wait_in(call: &str, fd: i32) -> i32 {
    let (time, ms, none) = (hours(2), 7_200_000, ptr::null_mut());
    let mut entry = libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    };
    let mut event = libc::epoll_event {
        events: (libc::EPOLLIN | libc::EPOLLET) as u32,
        u64: 0,
    };
    // SAFETY: each pointer is null where that is allowed, or else points to one live value.
    unsafe {
        let (mut reads, mut left) = (mem::zeroed(), mem::zeroed::<libc::timeval>());
        libc::FD_SET(fd, &mut reads);
        left.tv_sec = time.tv_sec;
        let epoll = file(libc::epoll_create1(0));
        let set = epoll.as_raw_fd();
        libc::epoll_ctl(set, libc::EPOLL_CTL_ADD, fd, &mut event);
        match call {
            "poll" => libc::poll(&mut entry, 1, ms),
            "ppoll" => libc::ppoll(&mut entry, 1, &time, ptr::null()),
            "select" => libc::select(fd + 1, &mut reads, none, none, &mut left),
            "pselect" => libc::pselect(fd + 1, &mut reads, none, none, &time, ptr::null()),
            "epoll_wait" => libc::epoll_wait(set, &mut event, 1, ms),
            "epoll_pwait" => libc::epoll_pwait(set, &mut event, 1, ms, ptr::null()),
            _ => libc::syscall(
                libc::SYS_epoll_pwait2,
                set,
                &raw mut event,
                1,
                &raw const time,
                none,
                8,
            ) as i32,
        }
    }
}

/// Each call times out once, and is then woken by an event that comes after three hours.
fn polls() -> io::Result<()> {
    for call in "poll ppoll select pselect epoll_wait epoll_pwait epoll_pwait2".split(' ') {
        // SAFETY: it has no preconditions.
        let event = &file(unsafe { libc::eventfd(0, 0) });
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(3 * HOUR);
                { event }.write_all(&1_u64.to_ne_bytes())
            });
            timed(call, || [(); 2].map(|()| wait_in(call, event.as_raw_fd())));
        });
    }
    Ok(())
}

fn timer() -> io::Result<()> {
    let mut setting = libc::itimerspec {
        it_value: hours(3),
        it_interval: hours(1),
    };
    // SAFETY: it has no preconditions.
    let timer = file(unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, 0) });
    let fd = timer.as_raw_fd();
    // SAFETY: the setting is valid, and the old one is not asked for.
    unsafe { libc::timerfd_settime(fd, 0, &setting, ptr::null_mut()) };
    timed("epoll", || [(); 2].map(|()| wait_in("epoll_wait", fd)));
    timed("read", || [(); 2].map(|()| read_number(&timer)));
    thread::sleep(HOUR * 9 / 2);
    timed("late read", || read_number(&timer));
    // SAFETY: the setting is valid to write.
    unsafe { libc::timerfd_gettime(fd, &mut setting) };
    println!("{} minutes left", (setting.it_value.tv_sec + 30) / 60);
    Ok(())
}

fn connection() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let accepting = thread::spawn(move || listener.accept());
    Ok((TcpStream::connect(address)?, accepting.join().unwrap()?.0))
}

/// One call writes everything, to a reader that starts late.
fn stream(name: &str, mut reader: impl Read + Send, mut writer: impl Write) {
    let read = move || {
        thread::sleep(HOUR);
        io::copy(&mut reader, &mut io::sink()).unwrap()
    };
    timed(name, || {
        thread::scope(|scope| {
            let reading = scope.spawn(read);
            let written = writer.write(&vec![0; MANY_BYTES]).unwrap();
            drop(writer);
            [written as u64, reading.join().unwrap()].map(|bytes| bytes >> 20)
        })
    });
}

fn streams() -> io::Result<()> {
    let (pipe, unix, tcp) = (io::pipe()?, UnixStream::pair()?, connection()?);
    stream("pipe", pipe.0, pipe.1);
    stream("unix", unix.0, unix.1);
    stream("tcp", tcp.0, tcp.1);

    let (mut silent, _peer) = connection()?;
    silent.set_read_timeout(Some(HOUR))?;
    timed("timeout", || {
        silent.read(&mut [0]).map_err(|error| error.kind())
    });

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut early = TcpStream::connect(listener.local_addr()?)?;
    thread::spawn(move || {
        thread::sleep(HOUR);
        listener.accept().map(drop)
    });
    timed("late accept", || early.read(&mut [0]).unwrap());

    let receiver = UdpSocket::bind("127.0.0.1:0")?;
    let (sender, address) = (UdpSocket::bind("127.0.0.1:0")?, receiver.local_addr()?);
    thread::spawn(move || {
        for _ in 0..2 {
            sender.send_to(b"ping", address).unwrap();
            thread::sleep(HOUR);
        }
    });
    timed("udp", || {
        [(); 2].map(|()| receiver.recv(&mut [0; 9]).unwrap())
    });
    Ok(())
}

/// TCP holds such writes back until a real timer fires. The reader's timeout must not fire first.
fn small_writes() -> io::Result<()> {
    let (mut client, mut server) = connection()?;
    server.set_read_timeout(Some(Duration::from_millis(10)))?;
    let serving = thread::spawn(move || {
        let mut requests = 0;
        loop {
            match server.read_exact(&mut [0; 50]) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(requests),
                result => result.and_then(|()| server.write_all(b"!"))?,
            }
            requests += 1;
        }
    });
    for _ in 0..100 {
        (0..50).try_for_each(|byte| client.write_all(&[byte]))?;
        client.read_exact(&mut [0])?;
    }
    client.shutdown(Shutdown::Write)?;
    let served: io::Result<u32> = serving.join().unwrap();
    println!("{} requests", served?);
    Ok(())
}

fn silent_peer() -> io::Result<()> {
    let (mut client, _server) = connection()?;
    client.read_exact(&mut [0])
}

/// One thread waits for a line of input, and one for a child, while the main one waits for both.
fn outside() -> io::Result<()> {
    let (sender, receiver) = mpsc::channel();
    let copy = sender.clone();
    thread::spawn(move || copy.send(io::read_to_string(io::stdin()).unwrap()));
    thread::spawn(move || {
        let mut child = Command::new("sh");
        let output = child.args(["-c", "sleep 0.2; echo child"]).output();
        sender.send(String::from_utf8(output.unwrap().stdout).unwrap())
    });
    print!("{}", receiver.recv_timeout(HOUR).unwrap());
    print!("{}", receiver.recv().unwrap());
    Ok(())
}
