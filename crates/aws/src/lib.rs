//! What slicework's connectors share about AWS: settings, credentials, and messages for failed calls.

mod explain;
mod msk;

use std::time::Duration;

pub use aws_config::SdkConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, Connector};
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use aws_types::origin::Origin;
pub use explain::explain;
use slicework_connector::config::ConfigError;
use slicework_connector::{Error, Result};

/// For one try of a call. A long poll takes 20 s.
pub const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(60);

/// The settings that every AWS connector takes, as `region`, `endpoint` and `roleArn`.
#[derive(Clone, Debug, Default)]
pub struct Aws {
    /// `None`: the environment's, the profile's or the instance's.
    pub region: Option<String>,
    /// Replaces the address of the connector's own service, and of no other.
    pub endpoint: Option<String>,
    /// A role to assume with the credentials that the standard chain finds.
    pub role_arn: Option<String>,
}

impl Aws {
    /// Checks the settings, without using the network.
    pub fn check(&self) -> Result<(), ConfigError> {
        // It becomes part of a host name.
        let is_label = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if self.region.as_deref().is_some_and(|region| !is_label(region)) {
            return Err(ConfigError::at("region", "expected the name of a region, such as eu-west-1"));
        }
        if let Some(endpoint) = &self.endpoint {
            check_url(endpoint).map_err(|error| error.within("endpoint"))?;
        }
        if self.role_arn.as_deref().is_some_and(|arn| !arn.starts_with("arn:") || !arn.contains(":role/")) {
            return Err(ConfigError::at("roleArn", "expected a role's ARN, as arn:aws:iam::ACCOUNT:role/NAME"));
        }
        Ok(())
    }

    /// Finds the region and the credentials. Keep the result: it renews credentials and pools connections.
    pub async fn load(&self) -> Result<SdkConfig> {
        Ok(self.load_with_credentials().await?.0)
    }

    async fn load_with_credentials(&self) -> Result<(SdkConfig, Credentials)> {
        let mut loader = aws_config::defaults(BehaviorVersion::v2026_12_14())
            .http_client(http_client())
            .timeout_config(TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT).build());
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        // Its state is tens of kilobytes, which every caller's future would carry.
        let found = Box::pin(loader.load()).await;
        if found.region().is_none() {
            return Err(Error::transient("no AWS region: set `region`, or AWS_REGION on the host"));
        }
        let provider = match &self.role_arn {
            Some(role) => {
                let role = AssumeRoleProvider::builder(role).session_name("slicework").configure(&found);
                SharedCredentialsProvider::new(Box::pin(role.build()).await)
            }
            None => found.credentials_provider().expect("the standard chain is the default"),
        };
        let credentials = tokio::time::timeout(ATTEMPT_TIMEOUT, provider.provide_credentials())
            .await
            .unwrap_or_else(|_| Err(CredentialsError::provider_timed_out(ATTEMPT_TIMEOUT)))
            .map_err(|error| Error::transient(explain::without_credentials(&error)))?;

        let mut config = found.into_builder().credentials_provider(provider);
        // Only now, so that STS is still asked at its own address.
        if let Some(endpoint) = &self.endpoint {
            config.set_endpoint_url(Some(endpoint.clone()));
            // Otherwise AWS_ENDPOINT_URL would win.
            config.insert_origin("endpoint_url", Origin::shared_config());
        }
        Ok((config.build(), credentials))
    }
}

/// Checks the address of a service or a queue, which is then safe to show.
pub fn check_url(url: &str) -> Result<(), ConfigError> {
    let is_web = |uri: http::Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host() != Some("");
    if url.parse().is_ok_and(is_web) && !url.contains(['@', '?', '#']) {
        return Ok(());
    }
    Err(ConfigError::new("expected an http:// or https:// URL, with no credentials and no query"))
}

/// The region in one of AWS's own host names, or in a URL that has one.
pub fn region_in(address: &str) -> Option<String> {
    let (host, _) = address.split_once(".amazonaws.com").or_else(|| address.split_once(".api.aws"))?;
    let is_region = |label: &&str| label.matches('-').count() >= 2 && label.ends_with(|c: char| c.is_ascii_digit());
    host.rsplit(['.', '/']).find(is_region).map(str::to_owned)
}

/// A new pool of connections. It is the SDK's own default, but on ring, as all our other TLS is.
pub fn http_client() -> SharedHttpClient {
    Builder::new().build_with_connector_fn(|settings, components| {
        let mut connector = Connector::builder().tls_provider(Provider::Rustls(CryptoMode::Ring));
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.proxy_config(ProxyConfig::from_env()).build()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_names_its_field_and_repeats_no_value() {
        let field = |aws: Aws| aws.check().map_err(|error| error.path.concat());
        let endpoint = |url: &str| field(Aws { endpoint: Some(url.into()), ..Aws::default() });
        assert_eq!(endpoint("http://127.0.0.1:4566"), Ok(()));
        for url in ["localhost:4566", "ftp://x", "https://ada:secret@x", "https://x/?token=1", "http://:1", ""] {
            assert_eq!(endpoint(url), Err("endpoint".into()), "{url}");
        }
        assert!(!check_url("https://ada:secret@x").unwrap_err().message.contains("secret"));
        assert_eq!(field(Aws { region: Some("example.com/".into()), ..Aws::default() }), Err("region".into()));
        assert_eq!(field(Aws { role_arn: Some("reader".into()), ..Aws::default() }), Err("roleArn".into()));
    }

    #[test]
    fn a_region_is_read_from_aws_host_names_only() {
        for (address, region) in [
            ("https://sqs.eu-west-1.amazonaws.com/1/my-queue-2", Some("eu-west-1")),
            ("https://sqs.cn-north-1.amazonaws.com.cn/1/q", Some("cn-north-1")),
            ("https://us-west-2.queue.amazonaws.com/1/q", Some("us-west-2")),
            ("b-1.my-cluster-7.abc.c2.kafka.us-gov-west-1.amazonaws.com:9098", Some("us-gov-west-1")),
            ("https://queue.amazonaws.com/1/my-queue-2", None),
            ("http://127.0.0.1:4566/queue/us-east-1/1/q", None),
        ] {
            assert_eq!(region_in(address).as_deref(), region, "{address}");
        }
    }
}
