//! A tokio program with the default runtime.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep, timeout};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::main]
async fn main() -> io::Result<()> {
    let metrics = tokio::runtime::Handle::current().metrics();
    println!("{} workers", metrics.num_workers());
    println!("echoed {} bytes", echo().await?);

    let start = Instant::now();
    sleep(HOUR).await;
    let never = timeout(HOUR, std::future::pending::<()>()).await;
    spawn_blocking(|| std::thread::sleep(HOUR)).await?;
    println!("{never:?} after {} s", start.elapsed().as_secs());

    let (sender, mut receiver) = mpsc::channel(4);
    for task in 0..100_u64 {
        let sender = sender.clone();
        tokio::spawn(async move { sender.send(task).await });
    }
    drop(sender);
    let mut sum = 0;
    while let Some(task) = receiver.recv().await {
        sum += task;
    }
    println!("received {sum}");

    if std::env::args().len() > 1 {
        let mut child = tokio::process::Command::new("sleep");
        println!("{}", timeout(HOUR, child.arg("0.2").status()).await??);
    }
    Ok(())
}

async fn echo() -> io::Result<usize> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            tokio::spawn(async move {
                let (mut reader, mut writer) = socket.split();
                tokio::io::copy(&mut reader, &mut writer).await
            });
        }
    });
    let client = |number: u8| async move {
        let mut socket = TcpStream::connect(address).await?;
        let (request, mut reply) = ([number; 100], [0; 100]);
        for _ in 0..50 {
            socket.write_all(&request).await?;
            timeout(Duration::from_millis(10), socket.read_exact(&mut reply)).await??;
            assert_eq!(reply, request);
        }
        Ok(50 * reply.len())
    };
    JoinSet::from_iter((0..16).map(client))
        .join_all()
        .await
        .into_iter()
        .sum()
}
