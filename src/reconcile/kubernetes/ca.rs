//! The certificate authority (CA) for mutual TLS on the xDS service.
//!
//! The [`CertificateAuthority`] issues the [`Credentials`] with which a proxy proves which fleet it
//! belongs to, and with which replicas authenticate each other. Its key is in a Secret that all
//! replicas share, and [`run`] keeps it loaded.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use rcgen::*;
use time::OffsetDateTime;
use tokio::{sync::watch::Sender, time::sleep};

use super::{KubernetesController, XdsTls};

const SECRET: &str = "chancery-authority";
/// How often to check whether the CA's Secret has been replaced.
const POLL_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How far in the past a certificate's validity starts, to allow for clocks that are behind ours.
const BACKDATING: Duration = Duration::from_secs(3600);

/// A certificate, its private key, and the certificate of the CA that issued it, all as PEM.
#[derive(Clone)]
pub(crate) struct Credentials {
    pub certificate: String,
    pub key: String,
    pub ca_certificate: String,
}

pub(super) struct CertificateAuthority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
    lifetime: Duration,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    Api(#[from] Box<kube::Error>),
    #[error(
        "the Secret {SECRET} has no valid ca.crt and ca.key; delete it, and Chancery will generate a new CA"
    )]
    InvalidSecret,
    #[error(transparent)]
    Signing(#[from] rcgen::Error),
}

/// Publishes the cluster's current CA to `shared`, and renews this replica's own credentials.
/// Returns immediately if xDS is served without TLS.
pub(super) async fn run(
    cluster: &KubernetesController,
    shared: &Sender<Option<Arc<CertificateAuthority>>>,
) {
    let Some(tls) = &cluster.tls else { return };
    let api = Api::namespaced(cluster.client.clone(), &cluster.namespace);
    let (mut own, mut last_error) = (None, None);
    loop {
        let fetched =
            CertificateAuthority::load_or_create(&api, tls.lifetime).await.map(|latest| {
                let is_new =
                    shared.borrow().as_ref().is_none_or(|it| it.certificate != latest.certificate);
                is_new.then(|| shared.send_replace(Some(Arc::new(latest))));
            });
        // Renew with the last known CA, even if the API server is unreachable.
        let current = shared.borrow().clone();
        let renewed = current.map_or(Ok(()), |it| it.renew_replica_credentials(&mut own, tls));
        let failure =
            fetched.and(renewed).err().map(|error| crate::source::kubernetes::error_detail(&error));
        if let Some(error) = failure.as_ref().filter(|it| last_error.as_ref() != Some(*it)) {
            tracing::error!(error, "cannot load the xDS CA or renew this replica's certificate");
        }
        last_error = failure;
        sleep(if own.is_some() { POLL_INTERVAL.min(tls.lifetime / 4) } else { RETRY_DELAY }).await;
    }
}

impl CertificateAuthority {
    /// The parameters of the CA's own certificate. It does not expire: to rotate the CA, delete its
    /// Secret.
    fn ca_params() -> CertificateParams {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.distinguished_name.push(DnType::CommonName, "Chancery authority");
        params
    }

    /// Reads the CA from its Secret, and creates that Secret first if it does not exist.
    async fn load_or_create(api: &Api<Secret>, lifetime: Duration) -> Result<Self, Error> {
        let secret = match api.get_opt(SECRET).await.map_err(Box::new)? {
            Some(secret) => secret,
            None => {
                let key = KeyPair::generate()?;
                let data = [
                    ("ca.crt", Self::ca_params().self_signed(&key)?.pem()),
                    ("ca.key", key.serialize_pem()),
                ];
                let secret = Secret {
                    metadata: ObjectMeta { name: Some(SECRET.into()), ..Default::default() },
                    // A custom Secret type, so that no listener or policy can use this Secret.
                    type_: Some("chancery.dev/authority".into()),
                    string_data: Some(BTreeMap::from(data.map(|(name, text)| (name.into(), text)))),
                    ..Default::default()
                };
                match api.create(&PostParams::default(), &secret).await {
                    // Another replica created the Secret first.
                    Err(kube::Error::Api(status)) if status.code == 409 => api.get(SECRET).await,
                    created => created,
                }
                .map_err(Box::new)?
            }
        };
        let text = |name: &str| String::from_utf8(secret.data.as_ref()?.get(name)?.0.clone()).ok();
        let key = text("ca.key").and_then(|it| KeyPair::from_pem(&it).ok());
        let (key, certificate) = key.zip(text("ca.crt")).ok_or(Error::InvalidSecret)?;
        Ok(Self { issuer: Issuer::new(Self::ca_params(), key), certificate, lifetime })
    }

    /// Issues and installs this replica's credentials, if it has none or they are due for renewal.
    fn renew_replica_credentials(
        &self,
        own: &mut Option<Credentials>,
        tls: &XdsTls,
    ) -> Result<(), Error> {
        if own.as_ref().and_then(|it| self.time_to_renewal(it, &["replica"])).is_none() {
            (tls.install)(own.insert(self.issue(&["replica"], Some(&tls.server_name))?).clone());
        }
        Ok(())
    }

    /// Issues credentials with a SPIFFE URI for each of `roles`: `replica`, `fleet/FLEET` or
    /// `owner/UID`. With a `server_name`, the certificate is also valid for a server.
    pub fn issue(
        &self,
        roles: &[impl AsRef<str>],
        server_name: Option<&str>,
    ) -> Result<Credentials, rcgen::Error> {
        let mut params = CertificateParams::new(Vec::from_iter(server_name.map(String::from)))?;
        for role in roles {
            params.subject_alt_names.push(SanType::URI(spiffe_uri(role).try_into()?));
        }
        params.distinguished_name.push(DnType::CommonName, "Chancery xDS");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.extended_key_usages.extend(server_name.map(|_| ExtendedKeyUsagePurpose::ServerAuth));
        let now = OffsetDateTime::now_utc();
        (params.not_before, params.not_after) = (now - BACKDATING, now + self.lifetime);
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?.pem();
        Ok(Credentials {
            certificate,
            key: key.serialize_pem(),
            ca_certificate: self.certificate.clone(),
        })
    }

    /// The time until `credentials` reach half of their lifetime. Returns `None` if they need to be
    /// replaced already: they are past that point, or do not match this CA or `roles`.
    pub fn time_to_renewal(
        &self,
        credentials: &Credentials,
        roles: &[impl AsRef<str>],
    ) -> Option<Duration> {
        use x509_parser::{pem::parse_x509_pem, prelude::GeneralName};

        let (_, pem) = parse_x509_pem(credentials.certificate.as_bytes()).ok()?;
        let (certificate, key) =
            (pem.parse_x509().ok()?, KeyPair::from_pem(&credentials.key).ok()?);
        let names = certificate.subject_alternative_name().ok()??;
        let validity = certificate.validity();
        let [start, end] = [validity.not_before, validity.not_after].map(|it| it.to_datetime());
        let is_good = credentials.ca_certificate == self.certificate
            && certificate.public_key().raw == key.subject_public_key_info()
            && roles.iter().all(|it| names.value.general_names.contains(&GeneralName::URI(&spiffe_uri(it))))
            // The configured lifetime may have been shortened since the certificate was issued.
            && end - start <= self.lifetime + BACKDATING + Duration::from_secs(1);
        let left = end - OffsetDateTime::now_utc();
        Duration::try_from(left - self.lifetime / 2).ok().filter(|_| is_good)
    }
}

fn spiffe_uri(role: &impl AsRef<str>) -> String {
    format!("spiffe://chancery/{}", role.as_ref())
}
