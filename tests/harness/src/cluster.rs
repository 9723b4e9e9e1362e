//! Real hosts on a real etcd, sharing one folder as they would share storage.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::producer::{BaseRecord, Producer};
use serde_json::Value;
use slicework_services::Etcd;

use crate::kafka::Topic;
use crate::{Finished, PATIENCE, Process, Sandbox, wait_for, wait_until};

/// A cluster, and a client of it.
pub struct Cluster {
    /// The hosts that run, by name.
    pub hosts: BTreeMap<String, Host>,
    /// Its store. `None`: the embedded one.
    pub etcd: Option<Etcd>,
    /// Every host's working directory.
    pub sandbox: Sandbox,
    flags: String,
}

/// A running host.
pub struct Host {
    /// Its process.
    pub process: Process,
    /// Where it listens.
    pub url: String,
}

/// Writes numbered records to a topic, steadily, until it is stopped.
pub struct Feed(Arc<AtomicBool>, JoinHandle<usize>);

impl Cluster {
    /// Hosts called `names` on a new etcd, each started with `flags`.
    pub fn on_etcd(names: &[&str], flags: &str) -> Self {
        let etcd = Etcd::start(1).unwrap();
        let flags = format!("--store etcd://{} {flags}", etcd.endpoints().join(","));
        let mut cluster = Self { hosts: BTreeMap::new(), etcd: Some(etcd), sandbox: Sandbox::new(), flags };
        names.iter().for_each(|name| cluster.start(name));
        cluster
    }

    /// One host, called `solo`, on the embedded store.
    pub fn of_one(flags: &str) -> Self {
        let mut cluster = Self { hosts: BTreeMap::new(), etcd: None, sandbox: Sandbox::new(), flags: flags.into() };
        cluster.start("solo");
        cluster
    }

    /// The command line of a host.
    pub fn host_arguments(&self, name: &str) -> String {
        format!("host --name {name} --listen 127.0.0.1:0 {}", self.flags)
    }

    /// Starts a host, and waits until it has joined.
    pub fn start(&mut self, name: &str) {
        self.adopt(name, self.sandbox.start(&self.host_arguments(name)));
    }

    /// The same, with a data directory of its own.
    pub fn start_apart(&mut self, name: &str) {
        self.adopt(name, self.sandbox.start(&format!("{} --data-dir {name}", self.host_arguments(name))));
    }

    /// Waits until a host that was started by hand has joined.
    pub fn adopt(&mut self, name: &str, process: Process) {
        process.wait_for_log("joined the cluster");
        self.hosts.insert(name.into(), Host::listening(process));
    }

    /// Takes a host's process out of the cluster's care, so that no request goes to it.
    pub fn take(&mut self, name: &str) -> Process {
        self.hosts.remove(name).unwrap().process
    }

    /// Runs a client command against the last host, by name.
    pub fn ask(&self, arguments: &str) -> Finished {
        self.sandbox.run(&format!("{arguments} --url {}", self.hosts.values().last().unwrap().url))
    }

    /// Runs `apply` on `definition`.
    pub fn apply(&self, definition: &str) -> Finished {
        self.sandbox.write("ingest.yaml", definition);
        self.ask("apply ingest.yaml")
    }

    /// The API's reply behind a command that has `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ask(&format!("{arguments} --json")).exits(0).stdout).unwrap()
    }

    /// The metrics of all its hosts.
    pub fn metrics(&self) -> String {
        self.hosts.values().map(|host| host.request("", "GET /metrics", "").1).collect()
    }

    /// Waits until an ingest's status meets `condition`, and returns it.
    #[track_caller]
    pub fn wait_for_status(&self, ingest: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let last = RefCell::new(Value::Null);
        let what = fmt::from_fn(|text| write!(text, "the status of {ingest} to change from {}", last.borrow()));
        wait_for(&what, || {
            last.replace(self.json(&format!("status {ingest}")));
            Some(last.borrow().clone()).filter(&condition)
        })
    }

    /// Waits until each slice of an ingest runs on exactly one of our hosts, and returns those.
    #[track_caller]
    pub fn wait_until_running(&self, ingest: &str) -> Vec<String> {
        let runs = |slice: &Value| {
            slice["state"] == "running" && self.hosts.contains_key(slice["runningOn"]["host"].as_str().unwrap())
        };
        let status = self.wait_for_status(ingest, |status| {
            slices(status).iter().all(runs) && status["slicesReportedByMultipleHosts"] == serde_json::json!([])
        });
        slices(&status).iter().map(|slice| slice["runningOn"]["host"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits until there is a leader among our hosts, and returns its name.
    pub fn leader(&self) -> String {
        wait_for("a leader", || {
            let reply = self.json("hosts");
            let leader = reply["hosts"].as_array()?.iter().find(|host| host["leader"] == true)?;
            Some(leader["name"].as_str()?.to_owned()).filter(|name| self.hosts.contains_key(name))
        })
    }

    /// Waits until each of `slices` slices has written more to `folder`.
    #[track_caller]
    pub fn wait_until_flowing(&self, folder: &str, slices: usize) {
        let before = bytes_by_slice(&self.sandbox.path(folder));
        wait_until(&format!("every slice to write to {folder}"), || {
            bytes_by_slice(&self.sandbox.path(folder))
                .iter()
                .filter(|(slice, bytes)| before.get(*slice) < Some(bytes))
                .count()
                == slices
        });
    }

    /// Waits until `folder` has every number below `count`, checks that it has nothing else, and counts the repeats.
    #[track_caller]
    pub fn wait_for_numbers(&self, folder: &str, count: usize) -> usize {
        wait_until(&format!("{count} different records"), || {
            BTreeSet::from_iter(self.sandbox.lines(folder)).len() >= count
        });
        crate::count_duplicates(&self.sandbox.lines(folder), (0..count).map(|number| number.to_string()))
    }
}

/// The bytes that each slice has written to a file sink's `folder`.
pub fn bytes_by_slice(folder: &Path) -> BTreeMap<String, u64> {
    let mut bytes = BTreeMap::new();
    for path in std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let slice = path.file_name().unwrap().to_string_lossy().split('-').nth(1).unwrap().to_owned();
        *bytes.entry(slice).or_default() += path.metadata().map_or(0, |metadata| metadata.len());
    }
    bytes
}

/// The slices in an ingest's status.
pub fn slices(status: &Value) -> &[Value] {
    status["slices"].as_array().unwrap()
}

impl Host {
    /// Sends one HTTP request, whose first line starts with `line`, and returns the reply's status and body.
    pub fn request(&self, token: &str, line: &str, body: &str) -> (u16, String) {
        let mut connection = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        let head = format!(
            "{line} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\nConnection: close\r\nContent-Length: {}",
            body.len()
        );
        // A refusal may come before the whole body has been taken.
        let _ = connection.write_all(format!("{head}\r\n\r\n{body}").as_bytes());
        let mut reply = Vec::new();
        let _ = connection.read_to_end(&mut reply);
        let reply = String::from_utf8(reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    /// Waits until `process` says where it listens.
    pub fn listening(process: Process) -> Self {
        process.wait_for_log("listening on");
        let url =
            process.stderr().split("listening on ").nth(1).and_then(|rest| rest.lines().next()).unwrap().to_owned();
        Self { process, url }
    }
}

impl Feed {
    /// Starts writing about 200 records a second to each partition.
    pub fn start(topic: &Topic) -> Self {
        let (stop, producer) = (Arc::new(AtomicBool::new(false)), topic.producer(&[]));
        let (stopped, name, partitions) = (stop.clone(), topic.name.clone(), topic.partitions);
        let feed = move || {
            let mut count = 0;
            while !stopped.load(SeqCst) {
                for partition in 0..partitions {
                    producer
                        .send(BaseRecord::<str, str>::to(&name).partition(partition).payload(&count.to_string()))
                        .unwrap();
                    count += 1;
                }
                std::thread::sleep(Duration::from_millis(5));
            }
            producer.flush(PATIENCE).unwrap();
            count
        };
        Self(stop, std::thread::spawn(feed))
    }

    /// Stops, and returns how many records it wrote.
    pub fn stop(self) -> usize {
        self.0.store(true, SeqCst);
        self.1.join().unwrap()
    }
}
