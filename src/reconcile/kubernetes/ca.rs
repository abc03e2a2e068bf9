//! The certificate authority by which proxies prove their fleet, and replicas know each other.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use rcgen::*;
use time::OffsetDateTime;
use tokio::{sync::watch::Sender, time::sleep};

use super::{Kubernetes, Tls};

const SECRET: &str = "chancery-authority";
/// How often to look whether the authority has been replaced.
const POLL: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);
/// Allows for a clock that is behind ours.
const BACKDATING: Duration = Duration::from_secs(3600);

/// PEM.
#[derive(Clone)]
pub(crate) struct Credentials {
    pub certificate: String,
    pub key: String,
    pub authority: String,
}

pub(super) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
    lifetime: Duration,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    Api(#[from] Box<kube::Error>),
    #[error(
        "the Secret {SECRET} needs ca.crt and ca.key as Chancery made them; delete it to get new ones"
    )]
    Damaged,
    #[error(transparent)]
    Signing(#[from] rcgen::Error),
}

/// Keeps `shared` at the cluster's authority, and this replica's own credentials fresh.
pub(super) async fn keep(cluster: &Kubernetes, shared: &Sender<Option<Arc<Authority>>>) {
    let Some(tls) = &cluster.tls else { return };
    let api = Api::namespaced(cluster.client.clone(), &cluster.namespace);
    let (mut own, mut complaint) = (None, None);
    loop {
        let fetched = Authority::fetch(&api, tls.lifetime).await.map(|latest| {
            let is_new =
                shared.borrow().as_ref().is_none_or(|it| it.certificate != latest.certificate);
            is_new.then(|| shared.send_replace(Some(Arc::new(latest))));
        });
        // Even while the API server is away.
        let current = shared.borrow().clone();
        let renewed = current.map_or(Ok(()), |it| it.renew_own(&mut own, tls));
        let failure =
            fetched.and(renewed).err().map(|error| crate::source::kubernetes::words(&error));
        if let Some(error) = failure.as_ref().filter(|it| complaint.as_ref() != Some(*it)) {
            tracing::error!(error, "cannot get the authority for xDS");
        }
        complaint = failure;
        sleep(if own.is_some() { POLL.min(tls.lifetime / 4) } else { RETRY }).await;
    }
}

impl Authority {
    /// It does not expire: its key is replaced by deleting its Secret.
    fn identity() -> CertificateParams {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.distinguished_name.push(DnType::CommonName, "Chancery authority");
        params
    }

    async fn fetch(api: &Api<Secret>, lifetime: Duration) -> Result<Self, Error> {
        let secret = match api.get_opt(SECRET).await.map_err(Box::new)? {
            Some(secret) => secret,
            None => {
                let key = KeyPair::generate()?;
                let data = [
                    ("ca.crt", Self::identity().self_signed(&key)?.pem()),
                    ("ca.key", key.serialize_pem()),
                ];
                let secret = Secret {
                    metadata: ObjectMeta { name: Some(SECRET.into()), ..Default::default() },
                    // A type that no listener or policy can use.
                    type_: Some("chancery.dev/authority".into()),
                    string_data: Some(BTreeMap::from(data.map(|(name, text)| (name.into(), text)))),
                    ..Default::default()
                };
                match api.create(&PostParams::default(), &secret).await {
                    // Another replica was first.
                    Err(kube::Error::Api(status)) if status.code == 409 => api.get(SECRET).await,
                    created => created,
                }
                .map_err(Box::new)?
            }
        };
        let text = |name: &str| String::from_utf8(secret.data.as_ref()?.get(name)?.0.clone()).ok();
        let key = text("ca.key").and_then(|it| KeyPair::from_pem(&it).ok());
        let (key, certificate) = key.zip(text("ca.crt")).ok_or(Error::Damaged)?;
        Ok(Self { issuer: Issuer::new(Self::identity(), key), certificate, lifetime })
    }

    fn renew_own(&self, own: &mut Option<Credentials>, tls: &Tls) -> Result<(), Error> {
        if own.as_ref().and_then(|it| self.time_to_renewal(it, &["replica"])).is_none() {
            (tls.install)(own.insert(self.issue(&["replica"], Some(&tls.server_name))?).clone());
        }
        Ok(())
    }

    /// Credentials for `roles`, each of which is `replica`, `fleet/FLEET` or `owner/UID`.
    pub fn issue(
        &self,
        roles: &[impl AsRef<str>],
        server_name: Option<&str>,
    ) -> Result<Credentials, rcgen::Error> {
        let mut params = CertificateParams::new(Vec::from_iter(server_name.map(String::from)))?;
        for role in roles {
            params.subject_alt_names.push(SanType::URI(uri(role).try_into()?));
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
            authority: self.certificate.clone(),
        })
    }

    /// How long until half their life is over. `None` if it is, or they are not good for `roles`.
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
        let is_good = credentials.authority == self.certificate
            && certificate.public_key().raw == key.subject_public_key_info()
            && roles.iter().all(|it| names.value.general_names.contains(&GeneralName::URI(&uri(it))))
            // The lifetime may have been shortened.
            && end - start <= self.lifetime + BACKDATING + Duration::from_secs(1);
        let left = end - OffsetDateTime::now_utc();
        Duration::try_from(left - self.lifetime / 2).ok().filter(|_| is_good)
    }
}

fn uri(role: &impl AsRef<str>) -> String {
    format!("spiffe://chancery/{}", role.as_ref())
}
