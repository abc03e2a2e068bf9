//! Tenants on one shared fleet.

mod claims;
mod cluster;
mod domains;
mod fence;
mod gateways;
mod proxies;

use crate::rig::{dns::Dns, pki::Authority, *};

/// The settings of a platform whose tenants may reach this test's backends.
const OPEN: &str = "allowedRanges: [127.0.0.1]";
const TRUSTING: &str = "allowedRanges: [127.0.0.1], verifyDomains: false";

struct Platform {
    rig: Rig,
    dns: Dns,
    authority: Authority,
}

impl Platform {
    async fn new(settings: &str) -> Self {
        let platform =
            Self { rig: Rig::new(), dns: Dns::start().await, authority: Authority::new() };
        platform.rig.write("platform", &platform.manifests(settings));
        platform
    }

    fn manifests(&self, settings: &str) -> String {
        let (port, authority) = (self.dns.port, self.authority.quoted());
        self.secret("wildcard", "*.edge.test") + &format!("
ConfigMap platform/ca: {{data: {{ca.crt: {authority}}}}}
GatewayClass edge: {{controllerName: chancery.dev/gateway, parametersRef: {{group: chancery.dev, kind: GatewayParameters, namespace: platform, name: edge}}}}
GatewayParameters platform/edge:
  apis: {{caCertificateRefs: [{{group: '', kind: ConfigMap, name: ca}}]}}
  edge: {{domain: edge.test, certificateRef: {{name: wildcard}}, httpPort: $http, httpsPort: $https, resolver: '127.0.0.1:{port}', {settings}}}
")
    }

    fn secret(&self, name: &str, hostname: &str) -> String {
        let identity = self.authority.issue(&[hostname]);
        format!(
            "Secret platform/{name}: {{stringData: {{tls.crt: {:?}, tls.key: {:?}}}}}\n",
            identity.certificate, identity.key
        )
    }

    async fn run(&mut self) -> Envoy {
        self.rig.start().await;
        Envoy::start(&self.rig, "edge", Variant::Delta).ready().await
    }

    async fn restart(&mut self) {
        self.rig.kill();
        self.rig.start().await;
    }

    fn http(&self, host: &str) -> Request {
        self.rig.get("/").host(host)
    }

    fn https(&self, host: &str) -> Request {
        Request::get(self.rig.port("https"), "/").tls(host, self.authority.client(None))
    }

    /// Waits for an object's generated hostname.
    async fn hostname(&self, key: &str) -> String {
        wait_for(key, async || Some(self.rig.status().address(key)).filter(|it| !it.is_empty()))
            .await
    }
}

/// An HTTPProxy for `url`, with more `fields` of its spec.
fn proxy(name: &str, url: &str, fields: &str) -> String {
    format!("HTTPProxy {name}: {{rules: [backends: [endpoint: '{url}']], {fields}}}\n")
}

/// A Domain that its status says is verified.
fn verified(name: &str, domain: &str) -> String {
    format!(
        "Domain {name}: {{domainName: {domain}, status: {{conditions: [{{type: Verified, status: 'True'}}]}}}}\n"
    )
}

fn created(year: u32) -> String {
    format!("metadata: {{creationTimestamp: '{year}-01-01T00:00:00Z'}}")
}
