//! A one-node Apache Cassandra.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::Result;

use crate::cache::cache;
use crate::certificates::{PASSWORD, certificates};
use crate::java::{Jars, java_17};
use crate::port::Port;
use crate::process::{Process, Scratch};

const JARS: Jars = Jars { name: "cassandra", artifacts: &["org.apache.cassandra:cassandra-all:5.0.9"] };

const QUICK_START: &[&str] = &["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];
/// Tests make many tables. A node that is never restarted need not flush each change of its schema.
const FORGETFUL: &str = "-Dcassandra.test.flush_local_schema_changes=false";
const FULL_SPEED: &[&str] = &["-Xms2g", "-Xmx2g", "-XX:+UseParallelGC"];

const PROPERTIES: &[&str] = &[
    "java.net.preferIPv4Stack=true",
    "logback.configurationFile=logback.xml",
    "cassandra-foreground=yes",
    "cassandra.storagedir=.",
    "cassandra.skip_wait_for_gossip_to_settle=0",
    "cassandra.ring_delay_ms=0",
    "cassandra.superuser_setup_delay_ms=0",
    "cassandra.auth_bcrypt_gensalt_log2_rounds=4",
];

const OPENED_PACKAGES: &[&str] = &[
    "java.base/java.io",
    "java.base/java.lang",
    "java.base/java.lang.reflect",
    "java.base/java.nio",
    "java.base/java.util",
    "java.base/java.util.concurrent",
    "java.base/java.util.concurrent.atomic",
    "java.base/jdk.internal.misc",
    "java.base/jdk.internal.ref",
    "java.base/sun.nio.ch",
    "jdk.management/com.sun.management.internal",
];

/// The timeouts are long, as tests share their cores. The commit log is synced as Cassandra ships it, so a node that is
/// killed loses the last writes that it confirmed.
const ONE_NODE: &str = "\
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
listen_address: 127.0.0.1
rpc_address: 127.0.0.1
num_tokens: 1
auto_snapshot: false
read_request_timeout: 30s
range_request_timeout: 30s
write_request_timeout: 30s
cas_contention_timeout: 30s
native_transport_timeout: 30s
commitlog_sync: periodic
commitlog_sync_period: 10s
";

const LOGGING: &str = r#"<configuration>
<appender name="out" class="ch.qos.logback.core.ConsoleAppender">
<encoder><pattern>%d %level %msg%n</pattern></encoder>
</appender>
<root level="INFO"><appender-ref ref="out"/></root>
</configuration>"#;

/// The address of one node shared by the whole test binary, which starts on first use and ends with the process.
/// It asks for no password.
///
/// # Panics
/// If the node cannot be fetched or started.
pub fn cassandra_node() -> String {
    static SHARED: OnceLock<Result<Cassandra>> = OnceLock::new();
    match SHARED.get_or_init(|| Cassandra::launch(Scratch::new()?, &[QUICK_START, &[FORGETFUL]].concat(), "")) {
        Ok(cassandra) => cassandra.node(),
        Err(error) => panic!("cannot start Cassandra: {error:#}"),
    }
}

/// A running node. Dropping it ends the node and removes its data.
pub struct Cassandra {
    process: Option<Process>,
    java_options: Vec<&'static str>,
    cql: Port,
    _storage: Port,
    scratch: Scratch,
}

impl Cassandra {
    /// The name and the password of the user that a [secured](Self::start_secured) node knows.
    pub const USER: &str = "cassandra";

    /// Fetches it if need be.
    pub fn fetch() -> Result<()> {
        java_17().and(JARS.class_path()).map(drop)
    }

    /// Starts a node that takes only TLS connections, and asks for a password.
    pub fn start_secured() -> Result<Self> {
        let security = format!(
            "authenticator: PasswordAuthenticator\n\
             client_encryption_options: {{enabled: true, optional: false, store_type: PKCS12, \
             keystore: {:?}, keystore_password: {PASSWORD}}}\n",
            certificates()?.join("server.p12")
        );
        let mut cassandra = Self::launch(Scratch::new()?, QUICK_START, &security)?;
        let log = cassandra.scratch.path().join("cassandra.log");
        let has_user = || fs::read_to_string(&log).is_ok_and(|log| log.contains("Created default superuser"));
        cassandra.process.as_mut().expect("it has just started").wait_until_ready(has_user)?;
        Ok(cassandra)
    }

    /// Starts a node with the optimizing compiler on. Its data is in the cache, as `/tmp` may be memory.
    pub fn start_for_benchmark() -> Result<Self> {
        Self::launch(Scratch::new_in(&cache()?)?, FULL_SPEED, "")
    }

    /// The PEM file of the authority that signed a secured node's certificate.
    pub fn ca_file() -> Result<PathBuf> {
        Ok(certificates()?.join("ca.pem"))
    }

    /// Where it speaks CQL, as `127.0.0.1:PORT`.
    pub fn node(&self) -> String {
        self.cql.to_string()
    }

    /// Kills the node, as a crash would.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Kills the node if it runs, and starts it again with the same ports and data.
    pub fn restart(&mut self) -> Result<()> {
        self.stop();
        let (class_path, mut node) = (JARS.class_path()?, java_17()?);
        node.args(&self.java_options).arg("-XX:-UsePerfData");
        node.arg(format!("-javaagent:{}jamm-0.4.0.jar", class_path.trim_end_matches('*')));
        node.args(OPENED_PACKAGES.iter().map(|package| format!("--add-opens={package}=ALL-UNNAMED")));
        node.args(PROPERTIES.iter().map(|property| format!("-D{property}")));
        node.arg(format!("-Dcassandra.config=file://{}/cassandra.yaml", self.scratch.path().display()));
        node.args(["-cp", &class_path, "org.apache.cassandra.service.CassandraDaemon"]);
        let mut process = self.scratch.spawn("cassandra", &node)?;
        process.wait_until_ready(|| self.cql.connect().is_some())?;
        self.process = Some(process);
        Ok(())
    }

    fn launch(scratch: Scratch, java_options: &[&'static str], more_settings: &str) -> Result<Self> {
        let (cql, storage) = (Port::reserve()?, Port::reserve()?);
        let settings = format!(
            "{ONE_NODE}{more_settings}native_transport_port: {}\nstorage_port: {}\n\
             seed_provider: [{{class_name: org.apache.cassandra.locator.SimpleSeedProvider, \
             parameters: [{{seeds: '{storage}'}}]}}]\n",
            cql.number(),
            storage.number()
        );
        fs::write(scratch.path().join("cassandra.yaml"), settings)?;
        fs::write(scratch.path().join("logback.xml"), LOGGING)?;
        let mut cassandra = Self { process: None, java_options: java_options.into(), cql, _storage: storage, scratch };
        cassandra.restart()?;
        Ok(cassandra)
    }
}
