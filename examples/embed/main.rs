//! An axum service, with a host inside it.
//!
//! ```sh
//! cargo run --release --example embed -- target/handlers/bench-wait-rust.wasm
//! curl -X PUT localhost:3000/jobs/1
//! curl localhost:3000/jobs/1/go -d hello
//! ```

mod service;

use stepwell::{Host, Options, Serve};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let component = std::fs::read(std::env::args().nth(1).ok_or("name a component")?)?;
    let host = Host::open(Options::new(".stepwell")).await?;
    let service = service::router(host.clone(), component).await?;
    let (own, console) = (TcpListener::bind("127.0.0.1:3000").await?, TcpListener::bind("127.0.0.1:7230").await?);
    println!("The service is at http://127.0.0.1:3000, and the console at http://127.0.0.1:7230");
    tokio::select! {
        served = axum::serve(own, service).into_future() => served?,
        served = host.serve(console, Serve::default()) => served?,
        interrupted = tokio::signal::ctrl_c() => interrupted?,
    }
    host.close().await;
    Ok(())
}
