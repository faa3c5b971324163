//! A tokio service that prints each chip's rate every second. An argument says for how many.

use std::time::Duration;

use coretally::{Counter, Pin, Stats, pin_thread, region, snapshot};

#[derive(Stats)]
struct Requests {
    served: Counter,
}

async fn serve(client: u64) {
    for request in 0_u64.. {
        // A task may change threads at an `await`, so a region can't span one.
        let _reply = region("render", || format!("{client}: {request}"));
        Requests::with(|stats| stats.served.add(1));
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let seconds = std::env::args()
        .nth(1)
        .map_or(Ok(u64::MAX), |text| text.parse())?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .on_thread_start(|| drop(pin_thread(&Pin::Scatter)))
        .enable_time()
        .build()?;
    for client in 0..100 {
        runtime.spawn(serve(client));
    }

    let mut before = snapshot();
    for _ in 0..seconds {
        std::thread::sleep(Duration::from_secs(1));
        let now = snapshot();
        let second = now.since(&before);
        for chip in second.chips() {
            let figure = |name| second.chip(chip).figure(name);
            let (rate, ns) = (
                figure("Requests.served_per_second"),
                figure("render.ns_per_call"),
            );
            println!("chip {chip}: {rate} requests/s, {ns} ns to render");
        }
        before = now;
    }
    Ok(())
}
