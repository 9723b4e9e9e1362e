//! Each service keeps the promises that other tests build on.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use slicework_services::{Etcd, EtcdOptions, EtcdRelease, Kafka, Result, jq, kafka_tool};

#[test]
fn kafka_keeps_its_address_and_records_across_a_restart() -> Result<()> {
    let mut kafka = Kafka::start()?;
    kafka.tool("org.apache.kafka.tools.TopicCommand", &["--create", "--topic", "kept"])?;
    kafka_tool(kafka.brokers(), "org.apache.kafka.tools.ConsoleProducer", &["--topic", "kept"], b"one\ntwo\n")?;

    kafka.stop();
    assert!(TcpStream::connect(kafka.brokers()).is_err());
    kafka.restart()?;

    assert_eq!(kafka.tool("org.apache.kafka.tools.GetOffsetShell", &["--topic", "kept"])?, "kept:0:2\n");
    Ok(())
}

#[test]
fn a_cluster_of_the_oldest_etcd_keeps_its_keys_across_a_restart() -> Result<()> {
    keeps_keys_across_a_restart(Etcd::start(3)?, "3.4.")
}

#[test]
fn the_current_etcd_keeps_its_keys_across_a_restart() -> Result<()> {
    let options = EtcdOptions { release: EtcdRelease::Current, ..Default::default() };
    keeps_keys_across_a_restart(Etcd::start_with(1, options)?, "3.7.")
}

#[test]
fn a_service_that_cannot_start_says_why() {
    let options = EtcdOptions { flags: vec!["--no-such-flag".into()], ..Default::default() };
    let error = Etcd::start_with(1, options).err().expect("etcd should refuse the flag");
    assert!(error.to_string().contains("no-such-flag"), "{error}");
}

#[test]
fn jq_has_the_builtins_of_version_1_7() -> Result<()> {
    let output = Command::new(jq()?).args(["--null-input", "--compact-output", "{a: 1, b: 2} | pick(.a)"]).output()?;
    assert_eq!(String::from_utf8(output.stdout)?, "{\"a\":1}\n");
    Ok(())
}

fn keeps_keys_across_a_restart(mut etcd: Etcd, version: &str) -> Result<()> {
    let endpoints = etcd.endpoints();
    assert!(post(&endpoints[0], "maintenance/status", "{}")?.contains(&format!(r#""version":"{version}"#)));
    post(&endpoints[0], "kv/put", r#"{"key": "a2V5", "value": "a2VwdA=="}"#)?;

    etcd.stop();
    assert!(endpoints.iter().all(|endpoint| TcpStream::connect(endpoint).is_err()));
    etcd.restart()?;

    for endpoint in &endpoints {
        assert!(post(endpoint, "kv/range", r#"{"key": "a2V5"}"#)?.contains("a2VwdA=="));
    }
    Ok(())
}

fn post(endpoint: &str, call: &str, body: &str) -> Result<String> {
    let mut connection = TcpStream::connect(endpoint)?;
    let request = format!("POST /v3/{call} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    connection.write_all(request.as_bytes())?;
    let mut reply = String::new();
    connection.read_to_string(&mut reply)?;
    Ok(reply)
}
