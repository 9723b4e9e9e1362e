//! Queues in the test binary's LocalStack.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use slicework_https::Trust;
use slicework_https::ureq::Agent;
use slicework_services::localstack;

use crate::{PATIENCE, wait_until};

/// A queue of its own for one test.
pub struct Queue {
    /// Its name.
    pub name: String,
    /// Its URL.
    pub url: String,
}

impl Queue {
    /// A standard queue with this visibility timeout.
    pub fn standard(visibility_seconds: u32) -> Self {
        Self::planned("").create(visibility_seconds)
    }

    /// A FIFO queue with this visibility timeout.
    pub fn fifo(visibility_seconds: u32) -> Self {
        Self::planned(".fifo").create(visibility_seconds)
    }

    /// A queue that does not exist yet, whose name ends in `suffix`.
    pub fn planned(suffix: &str) -> Self {
        static QUEUES: AtomicUsize = AtomicUsize::new(0);
        let name = format!("queue-{}{suffix}", QUEUES.fetch_add(1, Ordering::Relaxed));
        Self { url: format!("{}/queue/us-east-1/000000000000/{name}", localstack().endpoint()), name }
    }

    /// Creates it.
    pub fn create(self, visibility_seconds: u32) -> Self {
        let mut attributes = json!({"VisibilityTimeout": visibility_seconds.to_string()});
        if self.name.ends_with(".fifo") {
            attributes["FifoQueue"] = "true".into();
            attributes["ContentBasedDeduplication"] = "true".into();
        }
        call("CreateQueue", &json!({"QueueName": self.name, "Attributes": attributes}));
        self
    }

    /// Sends these bodies.
    pub fn send(&self, bodies: impl IntoIterator<Item = impl AsRef<str>>) {
        self.send_entries(bodies.into_iter().map(|body| json!({"MessageBody": body.as_ref()})));
    }

    /// Sends these entries of `SendMessageBatch`, which need no `Id`.
    pub fn send_entries(&self, entries: impl IntoIterator<Item = Value>) {
        for chunk in Vec::from_iter(entries).chunks_mut(10) {
            chunk.iter_mut().enumerate().for_each(|(id, entry)| entry["Id"] = id.to_string().into());
            let reply = call("SendMessageBatch", &json!({"QueueUrl": self.url, "Entries": chunk}));
            assert_eq!(reply["Successful"].as_array().map(Vec::len), Some(chunk.len()), "{reply}");
        }
    }

    /// Receives up to ten messages without waiting, as bodies and receipt handles.
    pub fn receive(&self) -> Vec<[String; 2]> {
        let reply = call("ReceiveMessage", &json!({"QueueUrl": self.url, "MaxNumberOfMessages": 10}));
        let messages = reply["Messages"].as_array().into_iter().flatten();
        messages.map(|message| ["Body", "ReceiptHandle"].map(|field| message[field].as_str().unwrap().into())).collect()
    }

    /// Makes a received message visible again.
    pub fn give_back(&self, handle: &str) {
        call(
            "ChangeMessageVisibility",
            &json!({"QueueUrl": self.url, "ReceiptHandle": handle, "VisibilityTimeout": 0}),
        );
    }

    /// How many messages are visible, and how many in flight.
    pub fn counts(&self) -> [usize; 2] {
        let names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"];
        let reply = call("GetQueueAttributes", &json!({"QueueUrl": self.url, "AttributeNames": names}));
        names.map(|name| reply["Attributes"][name].as_str().unwrap().parse().unwrap())
    }

    /// Waits until every message is deleted.
    #[track_caller]
    pub fn wait_until_empty(&self) {
        // While LocalStack serves a receive, its messages are for a moment neither visible nor in flight.
        wait_until("the queue to be empty", || (0..5).all(|_| self.counts() == [0, 0]));
    }
}

fn call(operation: &str, request: &Value) -> Value {
    static CLIENT: LazyLock<Agent> = LazyLock::new(|| Trust::default().client(PATIENCE));
    let post = CLIENT.post(localstack().endpoint());
    let post = post.header("X-Amz-Target", format!("AmazonSQS.{operation}")).content_type("application/x-amz-json-1.0");
    let mut reply = post.send(request.to_string()).unwrap();
    let body = reply.body_mut().read_to_string().unwrap();
    assert!(reply.status().is_success(), "{operation} failed: {body}");
    serde_json::from_str(&body).unwrap()
}
