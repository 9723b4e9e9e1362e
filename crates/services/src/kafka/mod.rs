//! A one-node Apache Kafka, in KRaft mode.

mod security;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::Result;

use crate::cache::{cache, fetched};
use crate::install;
use crate::java::{Jars, java};
use crate::port::Port;
use crate::process::{Process, Scratch};
use security::Security;

const JARS: Jars = Jars {
    name: "kafka",
    artifacts: &[
        "org.apache.kafka:kafka_2.13:4.4.0",
        "org.apache.kafka:kafka-tools:4.4.0",
        "org.apache.kafka:connect-runtime:4.4.0",
        "org.apache.kafka:connect-json:4.4.0",
        "org.slf4j:slf4j-simple:1.7.36",
    ],
};

/// A short life on shared cores does not repay the optimizing compiler or a concurrent collector.
const QUICK_START: &[&str] = &["-Xms256m", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];
const FULL_SPEED: &[&str] = &["-Xmx1g", "-XX:-UsePerfData"];

const ONE_NODE: &str = "\
process.roles=broker,controller
node.id=1
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
log.dirs=data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.segment.delete.delay.ms=0
log.initial.task.delay.ms=0
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=16777216
";

/// The address of one broker shared by the whole test binary, which starts on first use and ends with the process.
///
/// # Panics
/// If the broker cannot be fetched or started.
pub fn kafka_brokers() -> &'static str {
    static SHARED: OnceLock<Result<Kafka>> = OnceLock::new();
    match SHARED.get_or_init(Kafka::start) {
        Ok(kafka) => kafka.brokers(),
        Err(error) => panic!("cannot start Kafka: {error:#}"),
    }
}

/// A running broker, which creates no topic by itself. Dropping it ends the broker and removes its data.
pub struct Kafka {
    process: Option<Process>,
    java_options: &'static [&'static str],
    brokers: String,
    plaintext: Port,
    _controller: Port,
    security: Option<Security>,
    scratch: Scratch,
}

impl Kafka {
    /// Starts a broker for tests, and waits until it serves.
    pub fn start() -> Result<Self> {
        Self::launch(Scratch::new()?, QUICK_START, None)
    }

    /// Starts a broker that also has a TLS listener, and a SASL_SSL listener that offers PLAIN, SCRAM-SHA-256,
    /// SCRAM-SHA-512 and OAUTHBEARER (with unsecured JWTs).
    pub fn start_secured() -> Result<Self> {
        Self::launch(Scratch::new()?, QUICK_START, Some(Security::new()?))
    }

    /// Starts a broker with the optimizing compiler on. Its data is in the cache, as `/tmp` may be memory.
    pub fn start_for_benchmark() -> Result<Self> {
        Self::launch(Scratch::new_in(&cache()?)?, FULL_SPEED, None)
    }

    /// Fetches the broker, its tools and Kafka Connect if need be, and returns a value for `java -cp`.
    pub fn class_path() -> Result<String> {
        JARS.class_path()
    }

    /// The plaintext listener, as `127.0.0.1:PORT`.
    pub fn brokers(&self) -> &str {
        &self.brokers
    }

    /// The TLS listener. Panics unless the broker came from [`Kafka::start_secured`].
    pub fn tls_brokers(&self) -> String {
        self.security().tls.to_string()
    }

    /// The SASL_SSL listener. Panics unless the broker came from [`Kafka::start_secured`].
    pub fn sasl_brokers(&self) -> String {
        self.security().sasl.to_string()
    }

    /// The PEM file of the authority that signed the broker's certificate, which is for `localhost` and `127.0.0.1`.
    /// Panics unless the broker came from [`Kafka::start_secured`].
    pub fn ca_file(&self) -> PathBuf {
        self.security().ca_file()
    }

    /// The user that PLAIN and SCRAM accept.
    pub fn user(&self) -> &'static str {
        security::USER
    }

    /// That user's password.
    pub fn password(&self) -> &'static str {
        crate::certificates::PASSWORD
    }

    /// Kills the broker, as a crash would.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Kills the broker if it runs, and starts it again with the same ports and data.
    pub fn restart(&mut self) -> Result<()> {
        self.stop();
        // The controller refuses the new broker until the session of the killed one has run out: 9 s by default.
        self.run(&["--override", "broker.session.timeout.ms=3000", "--override", "broker.heartbeat.interval.ms=300"])
    }

    /// Runs one of Kafka's tools against this broker, and returns its stdout. We add `--bootstrap-server`.
    ///
    /// ```no_run
    /// # let kafka = slicework_services::Kafka::start()?;
    /// kafka.tool("org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", &["--describe", "--group", "web"])?;
    /// # anyhow::Ok(())
    /// ```
    pub fn tool(&self, main_class: &str, arguments: &[&str]) -> Result<String> {
        kafka_tool(&self.brokers, main_class, arguments, b"")
    }

    fn launch(scratch: Scratch, java_options: &'static [&'static str], security: Option<Security>) -> Result<Self> {
        let (plaintext, controller) = (Port::reserve()?, Port::reserve()?);
        fs::write(scratch.path().join("server.properties"), settings(&plaintext, &controller, security.as_ref()))?;
        install::run(Command::new("cp").arg("-R").arg(formatted_storage()?.join("data")).arg(scratch.path()))?;
        let brokers = plaintext.to_string();
        let mut kafka =
            Self { process: None, java_options, brokers, plaintext, _controller: controller, security, scratch };
        kafka.run(&[])?;
        Ok(kafka)
    }

    fn run(&mut self, overrides: &[&str]) -> Result<()> {
        let mut broker = kafka_program(self.java_options, "kafka.Kafka")?;
        let mut process = self.scratch.spawn("kafka", broker.arg("server.properties").args(overrides))?;
        let secured = self.security.iter().flat_map(|security| [&security.tls, &security.sasl]);
        for port in secured.chain([&self.plaintext]) {
            process.wait_until_ready(|| port.connect().is_some())?;
        }
        self.process = Some(process);
        Ok(())
    }

    fn security(&self) -> &Security {
        self.security.as_ref().expect("the broker should come from Kafka::start_secured")
    }
}

/// Runs one of Kafka's tools against `brokers`, such as [`kafka_brokers`], with `input` on stdin; returns its stdout.
pub fn kafka_tool(brokers: &str, main_class: &str, arguments: &[&str], input: &[u8]) -> Result<String> {
    let mut tool = kafka_program(QUICK_START, main_class)?;
    Scratch::run(tool.args(["--bootstrap-server", brokers]).args(arguments), input)
}

fn settings(plaintext: &Port, controller: &Port, security: Option<&Security>) -> String {
    let listeners = format!("PLAINTEXT://{plaintext}{}", security.map(Security::listeners).unwrap_or_default());
    format!(
        "{ONE_NODE}\
         listeners={listeners},CONTROLLER://{controller}\n\
         advertised.listeners={listeners}\n\
         listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL\n\
         controller.quorum.voters=1@{controller}\n{}",
        security.map(Security::settings).unwrap_or_default()
    )
}

/// Freshly formatted storage holds no address, so every broker starts from a copy and saves running a JVM.
fn formatted_storage() -> Result<PathBuf> {
    fetched("kafka-4.4.0-storage", |folder: &Path| {
        fs::write(folder.join("server.properties"), settings(&Port::reserve()?, &Port::reserve()?, None))?;
        let mut format = kafka_program(QUICK_START, "kafka.tools.StorageTool")?;
        format.args(["format", "--cluster-id", "c2xpY2V3b3JrLXRlc3RzMQ", "--config", "server.properties"]);
        install::run(format.args(security::scram_arguments()).current_dir(folder))
    })
}

fn kafka_program(java_options: &[&str], main_class: &str) -> Result<Command> {
    let class_path = JARS.class_path()?;
    let mut command = java("java")?;
    command.args(java_options).args(["-cp", &class_path, main_class]);
    Ok(command)
}
