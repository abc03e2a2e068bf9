//! A `chancery` that also reads a kind of its own, `Site`.
//!
//! ```sh
//! cargo run --example custom_kind -- serve --envoy examples/custom-kind
//! curl -H 'Host: staging.example.com' localhost:8080/robots.txt
//! ```

use chancery::{
    BackendRef, Context, Hostname, HttpRule, Kind, Object, ParentRef, Registry, Resource,
    Transformer,
};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Site {
    parent_refs: Vec<ParentRef>,
    hostnames: Vec<Hostname>,
    backend_refs: Vec<BackendRef>,
    #[serde(default)]
    hide_from_search: bool,
}

impl Resource for Site {
    const KIND: Kind = Kind::new("example.com", "Site");
    const VERSIONS: &'static [&'static str] = &["v1"];
}

struct Sites;

impl Transformer for Sites {
    type Resource = Site;

    fn transform(&self, object: Object<'_, Site>, cx: &mut Context<'_>) {
        let site = object.spec();
        let mut rules = vec![HttpRule::prefix("/").forward(&site.backend_refs)];
        if site.hide_from_search {
            rules.push(HttpRule::exact("/robots.txt").respond(200, "User-agent: *\nDisallow: /\n"));
        }
        cx.serve_http(object, &site.parent_refs, &site.hostnames, &rules);
    }
}

fn main() -> std::process::ExitCode {
    chancery::run(Registry::standard().with(Sites))
}
