//! The reserved routes that Envoy answers by itself wherever an API is served: the health checks
//! under `/_gateway-health`, and a JSON 404 for requests that match nothing.
//!
//! [`ReservedRoutes`] is a query, so all APIs on a hostname share one copy of these routes.

use std::sync::Arc;

use crate::{
    ir,
    ir::{Action, HeaderChanges, Host, Item, ListenerSlot, Match, PathMatch, Rule, Rules},
    resource::{CreationOrder, Key, Kind, chancery},
    transform::{Context, engine::context::Query},
};

const PREFIX: &str = "/_gateway-health";

/// Whether `path` is `/_gateway-health` or below it.
pub(super) fn is_reserved_path(path: &str) -> bool {
    path.strip_prefix(PREFIX).is_some_and(|it| it.is_empty() || it.starts_with('/'))
}

/// Adds the reserved routes for the hostnames of `route`, for as long as `route` is served.
pub(super) fn add_for_route(cx: &mut Context<'_>, route: &ir::Route) {
    route
        .hosts
        .iter()
        .for_each(|host| drop(cx.query(ReservedRoutes(route.slot.clone(), host.clone()))));
    add_reserved_routes(cx, &route.slot);
}

/// Adds the reserved routes for the catch-all hostname (`*`) of a listener.
pub(in crate::transform) fn add_reserved_routes(cx: &mut Context<'_>, slot: &ListenerSlot) {
    cx.query(ReservedRoutes(slot.clone(), Host::any()));
}

/// The query that emits the reserved routes for one hostname on one listener.
#[derive(PartialEq, Eq, Hash)]
struct ReservedRoutes(ListenerSlot, Host);

impl Query for ReservedRoutes {
    type Answer = ();

    fn answer(&self, cx: &mut Context<'_>) {
        let Self(slot, host) = self;
        let health = ["ready", "healthy"].map(|word| {
            let matcher = Match::path(PathMatch::Exact(format!("{PREFIX}/{word}").into()));
            json_response_rule(word, matcher, 200, &format!(r#"{{"status":"{word}"}}"#))
        });
        // The 404 rule is only on the catch-all hostname, so that it is tried after all others.
        let last = Match::lowest_precedence();
        let not_found = host
            .is_any()
            .then(|| json_response_rule("not-found", last, 404, r#"{"error":"Not Found"}"#));
        let source =
            Key::cluster_scoped(Kind::new(chancery::GROUP, "Reserved"), &host.as_str().into());
        cx.emit(Item::Route(Arc::new(ir::Route {
            creation_order: CreationOrder::new(&source, None),
            source,
            slot: slot.clone(),
            hosts: vec![host.clone()],
            rules: Rules::Http(health.into_iter().chain(not_found).collect()),
        })));
    }
}

fn json_response_rule(name: &str, matcher: Match, status: u16, body: &str) -> Rule {
    let set = vec![("content-type".into(), "application/json".into())];
    let features =
        vec![ir::ResponseHeaders(HeaderChanges { set, ..HeaderChanges::default() }).into()];
    Rule {
        features,
        ..Rule::with_action(
            name.into(),
            vec![matcher],
            Action::Respond { status, body: Some(body.into()) },
        )
    }
}
