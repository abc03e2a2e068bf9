//! A `chancery` for a platform whose teams write an `App`, and whose operators write a `Plan`.
//!
//! ```sh
//! cargo run --example apps -- serve --envoy examples/apps
//! curl -H 'Host: shop.example.com' localhost:8080/api/orders
//! ```

use std::time::Duration;

use chancery::{
    BackendRef, Context, Hostname, HttpRule, Kind, Object, ParentRef, Redirect, Registry, Resource,
    TcpRule, TrafficSettings, Transformer,
};
use serde::Deserialize;

/// The label by which an App names its Plan.
const PLAN_LABEL: &str = "example.com/plan";

/// A team's application. Its Service has the same name, and `NAME-canary` runs its next version.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct App {
    parent_refs: Vec<ParentRef>,
    #[serde(default)]
    hostnames: Vec<Hostname>,
    port: u16,
    #[serde(default)]
    protocol: Protocol,
    #[serde(default)]
    has_canary: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Protocol {
    #[default]
    Http,
    Tcp,
}

impl Resource for App {
    const KIND: Kind = Kind::new("example.com", "App");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const MAY_GUARD: bool = true;
}

/// What the operators allow the Apps that name it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Plan {
    timeout_milliseconds: u64,
    #[serde(default)]
    traffic: TrafficSettings,
}

impl Resource for Plan {
    const KIND: Kind = Kind::new("example.com", "Plan");
    const VERSIONS: &'static [&'static str] = &["v1"];
}

struct Apps;

impl Transformer for Apps {
    type Resource = App;

    fn transform(&self, object: Object<'_, App>, cx: &mut Context<'_>) {
        let (app, name) = (object.spec(), object.key().name());
        let plan = object.label(PLAN_LABEL).unwrap_or("basic");
        let plan = cx.read::<Plan>(object.key().namespace(), plan).map(Object::spec);
        match &plan {
            Ok(_) => cx.set_condition("PlanFound", true, "PlanFound", ""),
            Err(why) => cx.set_condition("PlanFound", false, "NoSuchPlan", why),
        }
        let stable = [BackendRef::service(name, app.port)];
        let canary = [BackendRef::service(&format!("{name}-canary"), app.port)];

        // Without its Plan an App is closed. Were it only left out, a wider route might serve it.
        match (&app.protocol, plan) {
            (Protocol::Http, Ok(plan)) => {
                let rules = http_rules(plan, &stable, app.has_canary.then_some(&canary[..]));
                cx.serve_http(object, &app.parent_refs, &app.hostnames, &rules);
            }
            (Protocol::Http, Err(_)) => {
                let closed = HttpRule::prefix("/").respond(500, "");
                cx.serve_http(object, &app.parent_refs, &app.hostnames, &[closed]);
            }
            (Protocol::Tcp, Ok(plan)) => {
                let rule = TcpRule::forward(&stable).policy(&plan.traffic);
                cx.serve_tcp(object, &app.parent_refs, &rule);
            }
            (Protocol::Tcp, Err(_)) => {
                cx.serve_tcp(object, &app.parent_refs, &TcpRule::forward(&[]))
            }
        }
    }
}

fn http_rules<'a>(
    plan: &'a Plan,
    stable: &'a [BackendRef],
    canary: Option<&'a [BackendRef]>,
) -> Vec<HttpRule<'a>> {
    let api = |backends| {
        HttpRule::prefix("/api")
            .rewrite_prefix("/")
            .timeout(Duration::from_millis(plan.timeout_milliseconds))
            .policy(&plan.traffic)
            .forward(backends)
    };
    let mut rules = vec![
        api(stable).named("api"),
        HttpRule::exact("/").method("GET").redirect(&Redirect::new(302).path("/api/docs")),
    ];
    rules.extend(canary.map(|it| api(it).named("canary").header("x-canary", "true")));
    rules
}

fn main() -> std::process::ExitCode {
    chancery::run(Registry::standard().reading::<Plan>().with(Apps))
}
