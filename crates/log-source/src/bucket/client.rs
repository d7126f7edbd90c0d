//! One client for each bucket, set up from the environment and kept for the life of the process.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Aws};
use object_store::azure::{AzureConfigKey as Azure, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};
use sessionize_core::parallel::lock;
use tokio::runtime::{Builder, Runtime};

use super::failure::key_advice;
use super::profile::{Profile, variable};
use crate::error::advised;

static CLIENTS: Mutex<BTreeMap<String, Arc<Client>>> = Mutex::new(BTreeMap::new());

/// A large object may take as long as it needs, provided that bytes keep coming. Plain HTTP is used
/// only with an endpoint that the user spelled so.
const HTTP: [(ClientConfigKey, &str); 3] = [
    (ClientConfigKey::Timeout, "7d"),
    (ClientConfigKey::ReadTimeout, "30s"),
    (ClientConfigKey::AllowHttp, "true"),
];

pub(super) struct Client {
    pub scheme: String,
    pub store: Box<dyn ObjectStore>,
    runtime: Runtime,
}

impl Client {
    pub(super) fn of(scheme: &str, bucket: &str) -> io::Result<Arc<Self>> {
        let (mut clients, name) = (lock(&CLIENTS), format!("{scheme}://{bucket}"));
        if let Some(client) = clients.get(&name) {
            return Ok(Arc::clone(client));
        }
        // This fails only if the program has chosen a provider, which then serves as well.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is light to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let store = match scheme {
            "s3" => s3(bucket)?,
            "gs" => google(bucket)?,
            _ => azure(bucket)?,
        };
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let client = Arc::new(Self { scheme: scheme.to_owned(), store, runtime });
        clients.insert(name, Arc::clone(&client));
        Ok(client)
    }

    pub(super) fn forget(scheme: &str, bucket: &str) {
        lock(&CLIENTS).remove(&format!("{scheme}://{bucket}"));
    }

    pub(super) fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }
}

/// The time counts from a download's start, so only the number of tries may limit them.
fn retries() -> RetryConfig {
    RetryConfig { max_retries: 6, retry_timeout: Duration::MAX, ..RetryConfig::default() }
}

/// The builders' own errors may quote keys.
fn built(
    scheme: &str,
    store: object_store::Result<impl ObjectStore>,
) -> io::Result<Box<dyn ObjectStore>> {
    let cause = "the keys, the settings or the system's certificates are incomplete or malformed";
    Ok(Box::new(store.map_err(|_| advised(cause, key_advice(scheme)))?))
}

fn s3(bucket: &str) -> io::Result<Box<dyn ObjectStore>> {
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retries());
    let has = |builder: &AmazonS3Builder, key| builder.get_config_value(&key).is_some();
    let profile = Profile::load()?;
    let mut settings = vec![(Aws::Region, "region"), (Aws::Endpoint, "endpoint_url")];
    let is_unsigned = variable("AWS_SKIP_SIGNATURE").is_some_and(|value| value == "true");
    let given = [Aws::AccessKeyId, Aws::SecretAccessKey, Aws::WebIdentityTokenFile];
    if !is_unsigned && !given.into_iter().any(|key| has(&builder, key)) {
        profile.check_is_supported()?;
        let other = [Aws::ContainerCredentialsRelativeUri, Aws::ContainerCredentialsFullUri];
        if profile.get("aws_access_key_id").is_none()
            && !other.into_iter().any(|key| has(&builder, key))
            && variable("AWS_EC2_METADATA_DISABLED")
                .is_some_and(|it| it.eq_ignore_ascii_case("true"))
        {
            return Err(advised("no keys were found", key_advice("s3")));
        }
        settings.extend([
            (Aws::AccessKeyId, "aws_access_key_id"),
            (Aws::SecretAccessKey, "aws_secret_access_key"),
            (Aws::Token, "aws_session_token"),
        ]);
    }
    for (key, name) in settings {
        if let Some(value) = profile.get(name).filter(|_| !has(&builder, key)) {
            builder = builder.with_config(key, value);
        }
    }
    let builder = HTTP.iter().fold(builder, |it, (key, to)| it.with_config(Aws::Client(*key), *to));
    built("s3", builder.build())
}

fn google(bucket: &str) -> io::Result<Box<dyn ObjectStore>> {
    let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket);
    for (key, value) in HTTP {
        builder = builder.with_config(GoogleConfigKey::Client(key), value);
    }
    built("gs", builder.with_retry(retries()).build())
}

fn azure(container: &str) -> io::Result<Box<dyn ObjectStore>> {
    let mut builder = MicrosoftAzureBuilder::from_env().with_container_name(container);
    // These are the names that Azure's own command line reads.
    for (key, name) in
        [(Azure::AccountName, "AZURE_STORAGE_ACCOUNT"), (Azure::AccessKey, "AZURE_STORAGE_KEY")]
    {
        if let Some(value) = variable(name) {
            builder = builder.with_config(key, value);
        }
    }
    for part in variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default().split(';') {
        builder = match part.trim().split_once('=') {
            Some(("AccountName", value)) => builder.with_account(value),
            Some(("AccountKey", value)) => builder.with_access_key(value),
            Some(("BlobEndpoint", value)) => builder.with_endpoint(value.to_owned()),
            Some(("SharedAccessSignature", value)) => builder.with_config(Azure::SasKey, value),
            _ => builder,
        };
    }
    for (key, value) in HTTP {
        builder = builder.with_config(Azure::Client(key), value);
    }
    built("az", builder.with_retry(retries()).build())
}
