//! The request that starts an SSE or WebSocket feed, and its redirects.

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use slicework_connector::config::ConfigError;
use slicework_connector::{Error, Result};

use crate::connection::{Address, Connection, Dialer};
use crate::response::Response;

const MAX_REDIRECTS: usize = 10;
const USER_AGENT: &str = concat!("slicework/", env!("CARGO_PKG_VERSION"));
/// They would change how the answer is framed.
const REFUSED_HEADERS: [&str; 8] = [
    "accept-encoding",
    "connection",
    "content-length",
    "sec-websocket-extensions",
    "sec-websocket-key",
    "sec-websocket-version",
    "transfer-encoding",
    "upgrade",
];

/// A URL, and the user's headers for it.
pub(crate) struct Endpoint {
    pub url: Url,
    headers: Vec<(String, String)>,
    dialer: Dialer,
}

#[derive(Clone)]
pub(crate) struct Url {
    uri: Uri,
    pub address: Address,
}

/// A response that is no redirect, with its body still in the connection.
pub(crate) struct Answer {
    pub response: Response,
    pub connection: Connection,
    /// Who gave it, if not the server that the definition names.
    pub stranger: Option<Address>,
}

impl Endpoint {
    /// `schemes` are the protocol's own, without and with TLS.
    pub fn new(
        url: &str,
        schemes: [&str; 2],
        headers: BTreeMap<String, String>,
        dialer: Dialer,
    ) -> Result<Self, ConfigError> {
        let [plain, secure] = schemes;
        let url = Url::parse(url).filter(|url| schemes.contains(&url.scheme().as_str())).ok_or_else(|| {
            ConfigError::at("url", format!("expected a URL such as {secure}://example.com/feed, or {plain}://…"))
        })?;
        for (name, value) in &headers {
            check_header(name, value).map_err(|mistake| ConfigError::at(name, mistake).within("headers"))?;
        }
        let headers = headers.into_iter().chain(url.authorization().map(|basic| ("Authorization".into(), basic)));
        Ok(Self { headers: headers.collect(), url, dialer })
    }

    /// Sends a GET. Its `fixed` headers override the user's, which override the `defaults`.
    pub async fn get(&self, fixed: &[(&str, &str)], defaults: &[(&str, &str)]) -> Result<Answer> {
        let mut url = self.url.clone();
        let mut stranger = None;
        for _ in 0..=MAX_REDIRECTS {
            // Any of the user's headers may be a credential, so none leaves their server, even to come back to it.
            let users = self.headers.iter().filter(|_| stranger.is_none()).map(|(name, value)| (&**name, &**value));
            let request = url.request(fixed.iter().copied().chain(users).chain(defaults.iter().copied()));
            let exchange = async {
                let mut connection = self.dialer.dial(&url.address).await?;
                connection.send(request.as_bytes()).await?;
                Ok((Response::receive(&mut connection).await?, connection))
            };
            let (response, connection) = exchange.await.map_err(|error| blame(stranger.as_ref(), error))?;
            let Some(location) = response.redirect() else { return Ok(Answer { response, connection, stranger }) };
            let next = url.join(location).ok_or_else(|| Error::transient("the server redirects to no usable URL"))?;
            if url.address.tls && !next.address.tls {
                return Err(Error::transient(format!("the server redirects to {}, without TLS", next.address)));
            }
            if stranger.is_some() || next.address != url.address {
                stranger = Some(next.address.clone());
            }
            url = next;
        }
        Err(Error::transient(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }
}

impl Answer {
    /// The error for an answer that starts no feed.
    pub fn refusal(&self, reason: impl std::fmt::Display) -> Error {
        blame(self.stranger.as_ref(), Error::transient(reason))
    }
}

fn blame(stranger: Option<&Address>, error: Error) -> Error {
    match stranger {
        Some(address) => error.at(format_args!("redirected to {address}, which gets no credentials")),
        None => error,
    }
}

fn check_header(name: &str, value: &str) -> Result<(), &'static str> {
    let name = HeaderName::try_from(name).map_err(|_| "this is no name for a header")?;
    if REFUSED_HEADERS.contains(&name.as_str()) {
        return Err("this header belongs to the protocol, and cannot be set");
    }
    HeaderValue::try_from(value).map(drop).map_err(|_| "a header cannot hold a line break or a control character")
}

impl Url {
    fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let (default_port, tls) = match uri.scheme_str()?.to_ascii_lowercase().as_str() {
            "http" | "ws" => (80, false),
            "https" | "wss" => (443, true),
            _ => return None,
        };
        Some(Self { address: Address::new(uri.authority()?, Some(default_port), tls)?, uri })
    }

    pub fn path(&self) -> &str {
        self.uri.path()
    }

    fn scheme(&self) -> String {
        self.uri.scheme_str().unwrap_or_default().to_ascii_lowercase()
    }

    /// The user and password, if any, and the host and port.
    fn authority(&self) -> (Option<&str>, &str) {
        let authority = self.uri.authority().map_or("", |authority| authority.as_str());
        authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host))
    }

    fn authorization(&self) -> Option<String> {
        let credentials = self.authority().0?;
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let [user, password] = [user, password].map(|part| percent_decode_str(part).decode_utf8_lossy());
        Some(slicework_https::basic_authorization(&user, &password))
    }

    fn join(&self, location: &str) -> Option<Self> {
        let base = format!("{}://{}{}", self.scheme(), self.authority().1, self.path());
        Self::parse(url::Url::parse(&base).ok()?.join(location).ok()?.as_str())
    }

    /// Of headers with one name, the first counts. Names keep their case, which some servers insist on.
    fn request<'a>(&'a self, headers: impl Iterator<Item = (&'a str, &'a str)>) -> String {
        let query = self.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let mut request = format!("GET {}{query} HTTP/1.1\r\n", self.path());
        let mut written = Vec::<&str>::new();
        for (name, value) in headers.chain([("Host", self.authority().1), ("User-Agent", USER_AGENT)]) {
            if !written.iter().any(|earlier| earlier.eq_ignore_ascii_case(name)) {
                request.extend([name, ": ", value, "\r\n"]);
                written.push(name);
            }
        }
        request + "\r\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_location_is_resolved() {
        let base = Url::parse("https://ada:secret@a.test:8443/v1/feed?x=1").unwrap();
        for (location, expected) in [
            ("http://b.test/other", "http://b.test/other"),
            ("//b.test/other", "https://b.test/other"),
            ("/other?from=http://c.test", "https://a.test:8443/other?from=http://c.test"),
            ("?y=2", "https://a.test:8443/v1/feed?y=2"),
            ("next", "https://a.test:8443/v1/next"),
            ("../v2/./feed", "https://a.test:8443/v2/feed"),
        ] {
            assert_eq!(base.join(location).unwrap().uri, expected);
        }
        assert!(base.join("file:///feed").is_none());
    }
}
