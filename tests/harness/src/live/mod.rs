//! A server of live feeds, on loopback. Unless it is told to, it replays nothing: a record that no client was there
//! for is gone.

mod client;
mod wire;

use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use client::Client;
use slicework_services::Port;
pub use wire::{Protocol, header};

const TICK: Duration = Duration::from_millis(1);
const IDLE_TICK: Duration = Duration::from_millis(5);
const REFUSAL: &[u8] = b"HTTP/1.1 429 Too Many Requests\r\nContent-Length: 0\r\n\r\n";

/// A running server. It ends when dropped.
pub struct LiveServer(Arc<Mutex<Feed>>);

/// How a server behaves.
#[derive(Clone, Copy)]
pub struct LiveOptions {
    /// Records a second, while it is sending. Default: 10,000.
    pub rate: u64,
    /// The record with a number, counted from 0. Default: [`numbered`].
    pub record: fn(u64) -> String,
    /// A client that falls behind by more than this, and what the kernel holds, is dropped.
    pub max_backlog_bytes: usize,
    /// Deals each record to one client in turn, instead of to all.
    pub round_robin: bool,
    /// A record for a new connection alone, given how many came before it.
    pub greeting: Option<fn(u64) -> String>,
    /// What happens to a connection while there is another.
    pub second: Second,
    /// Gives SSE events their number as an id, and replays those after `Last-Event-ID`.
    pub ids: bool,
}

/// What a server does about a second connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Second {
    /// Serves both.
    Accept,
    /// Answers 429. A reactive server, which has no handshake, closes the connection.
    Refuse,
    /// Drops the first.
    Evict,
}

struct Feed {
    protocol: Protocol,
    options: LiveOptions,
    port: Port,
    listener: Option<TcpListener>,
    handshaking: Vec<Client>,
    clients: Vec<Client>,
    silenced: Vec<Client>,
    connections: u64,
    /// Numbered records so far.
    sent: u64,
    /// When sending started, and how many had been sent then.
    sending: Option<(Instant, u64)>,
    dealt: usize,
}

/// `{"n":NUMBER}`
pub fn numbered(number: u64) -> String {
    format!(r#"{{"n":{number}}}"#)
}

impl Default for LiveOptions {
    fn default() -> Self {
        Self {
            rate: 10_000,
            record: numbered,
            max_backlog_bytes: usize::MAX,
            round_robin: false,
            greeting: None,
            second: Second::Accept,
            ids: false,
        }
    }
}

impl LiveServer {
    /// Listens, and sends nothing yet.
    pub fn start(protocol: Protocol, options: LiveOptions) -> Self {
        let (listener, handshaking, clients, silenced, connections, sent, sending, dealt) = Default::default();
        let port = Port::reserve().unwrap();
        let feed = Feed {
            protocol,
            options,
            port,
            listener,
            handshaking,
            clients,
            silenced,
            connections,
            sent,
            sending,
            dealt,
        };
        let server = Self(Arc::new(Mutex::new(feed)));
        server.come_back();
        let feed = Arc::downgrade(&server.0);
        std::thread::spawn(move || {
            while let Some(pause) = feed.upgrade().map(|feed| feed.lock().unwrap().tick()) {
                std::thread::sleep(pause);
            }
        });
        server
    }

    /// The source of a definition that reads it.
    pub fn source(&self) -> serde_json::Value {
        let feed = self.lock();
        feed.protocol.source(&feed.port)
    }

    /// How many clients are listening.
    pub fn clients(&self) -> usize {
        self.lock().clients.len()
    }

    /// How many connections it has accepted in all.
    pub fn connections(&self) -> u64 {
        self.lock().connections
    }

    /// How many numbered records it has sent in all.
    pub fn sent(&self) -> u64 {
        self.lock().sent
    }

    /// Sends numbered records at its rate, from where it stopped, whether or not anybody listens.
    pub fn start_sending(&self) {
        let mut feed = self.lock();
        feed.sending = Some((Instant::now(), feed.sent));
    }

    /// Stops that, and returns [`sent`](Self::sent).
    pub fn stop_sending(&self) -> u64 {
        let mut feed = self.lock();
        feed.sending = None;
        feed.sent
    }

    /// Sends the next `count` numbered records at once.
    pub fn send_numbered(&self, count: u64) {
        let mut feed = self.lock();
        let total = feed.sent + count;
        feed.send_until(total);
    }

    /// Sends one record at once. It has no number, and is never replayed.
    pub fn send(&self, record: impl AsRef<[u8]>) {
        let mut feed = self.lock();
        feed.attend();
        feed.deal(None, record.as_ref());
        feed.flush();
    }

    /// Leaves the newest connection open and sends it nothing more, as a broken path would.
    pub fn silence_newest(&self) {
        let mut feed = self.lock();
        let newest = feed.clients.pop().expect("there is a client");
        feed.silenced.push(newest);
    }

    /// Closes every connection.
    pub fn drop_clients(&self) {
        let mut feed = self.lock();
        feed.handshaking.clear();
        feed.clients.clear();
    }

    /// Closes every connection, and its port.
    pub fn go_down(&self) {
        self.lock().listener = None;
        self.drop_clients();
    }

    /// Listens again, on the same port.
    pub fn come_back(&self) {
        let mut feed = self.lock();
        let listener = TcpListener::bind(feed.port.to_string()).unwrap();
        listener.set_nonblocking(true).unwrap();
        feed.listener = Some(listener);
    }

    fn lock(&self) -> MutexGuard<'_, Feed> {
        self.0.lock().unwrap()
    }
}

impl Feed {
    /// Returns the time until the next.
    fn tick(&mut self) -> Duration {
        let Some((since, before)) = self.sending else {
            self.send_until(self.sent);
            return if self.clients.iter().any(|client| client.bytes_behind() > 0) { TICK } else { IDLE_TICK };
        };
        self.send_until(before + (since.elapsed().as_secs_f64() * self.options.rate as f64) as u64);
        TICK
    }

    fn send_until(&mut self, total: u64) {
        self.attend();
        while self.sent < total {
            self.deal(self.options.ids.then_some(self.sent), (self.options.record)(self.sent).as_bytes());
            self.sent += 1;
        }
        self.flush();
    }

    /// It comes before any sending, so a client that has connected by then misses nothing.
    fn attend(&mut self) {
        for client in &mut self.clients {
            client.receive();
            if self.protocol == Protocol::WebSocket {
                client.answer_frames();
            }
        }
        self.clients.retain(|client| !client.is_gone);
        let arrivals = self.listener.iter().flat_map(|listener| listener.incoming().map_while(Result::ok));
        self.handshaking.extend(arrivals.map(Client::new));
        for mut client in std::mem::take(&mut self.handshaking) {
            client.receive();
            match self.protocol.accept(&String::from_utf8_lossy(&client.received)) {
                _ if client.is_gone => {}
                Some(answer) => self.admit(client, answer),
                None => self.handshaking.push(client),
            }
        }
    }

    fn admit(&mut self, mut client: Client, answer: String) {
        let LiveOptions { record, greeting, second, ids, .. } = self.options;
        match second {
            Second::Refuse if !self.clients.is_empty() => {
                client.backlog.extend(REFUSAL.iter().filter(|_| self.protocol != Protocol::Reactive));
                return client.flush();
            }
            Second::Evict => self.clients.clear(),
            _ => {}
        }
        client.backlog = answer.into();
        if let Some(greeting) = greeting {
            self.protocol.frame(None, greeting(self.connections).as_bytes(), &mut client.backlog);
        }
        let request = String::from_utf8(std::mem::take(&mut client.received)).unwrap();
        if let Some(last) = header(&request, "Last-Event-ID").filter(|_| ids) {
            for number in last.parse::<u64>().unwrap() + 1..self.sent {
                self.protocol.frame(Some(number), record(number).as_bytes(), &mut client.backlog);
            }
        }
        self.connections += 1;
        self.clients.push(client);
    }

    fn deal(&mut self, id: Option<u64>, record: &[u8]) {
        let turn = self.dealt.checked_rem(self.clients.len()).filter(|_| self.options.round_robin);
        for (nth, client) in self.clients.iter_mut().enumerate() {
            if turn.is_none_or(|turn| turn == nth) {
                self.protocol.frame(id, record, &mut client.backlog);
            }
        }
        self.dealt += 1;
    }

    fn flush(&mut self) {
        self.clients.iter_mut().for_each(Client::flush);
        self.clients.retain(|client| !client.is_gone && client.bytes_behind() <= self.options.max_backlog_bytes);
    }
}
