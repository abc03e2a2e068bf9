//! What every host with an API answers by itself.

use std::sync::Arc;

use crate::{
    ir,
    ir::{Action, HeaderChanges, Host, Item, Match, PathMatch, Rule, Rules, Slot},
    resource::{Key, Kind, Seniority, chancery},
    transform::{Context, engine::context::Query},
};

const PREFIX: &str = "/_gateway-health";

pub(super) fn covers(path: &str) -> bool {
    path.strip_prefix(PREFIX).is_some_and(|it| it.is_empty() || it.starts_with('/'))
}

/// Keeps the answers for the hosts of `route` for as long as it is served.
pub(super) fn keep(cx: &mut Context<'_>, route: &ir::Route) {
    route.hosts.iter().for_each(|host| drop(cx.ask(Reserved(route.slot.clone(), host.clone()))));
    keep_on(cx, &route.slot);
}

pub(in crate::transform) fn keep_on(cx: &mut Context<'_>, slot: &Slot) {
    cx.ask(Reserved(slot.clone(), Host::any()));
}

#[derive(PartialEq, Eq, Hash)]
struct Reserved(Slot, Host);

impl Query for Reserved {
    type Answer = ();

    fn answer(&self, cx: &mut Context<'_>) {
        let Self(slot, host) = self;
        let health = ["ready", "healthy"].map(|word| {
            let wanted = Match::path(PathMatch::Exact(format!("{PREFIX}/{word}").into()));
            json(word, wanted, 200, &format!(r#"{{"status":"{word}"}}"#))
        });
        // On the widest host it is the last to be asked.
        let last = Match::last_resort();
        let not_found =
            host.is_any().then(|| json("not-found", last, 404, r#"{"error":"Not Found"}"#));
        let source =
            Key::cluster_scoped(Kind::new(chancery::GROUP, "Reserved"), &host.as_str().into());
        cx.emit(Item::Route(Arc::new(ir::Route {
            seniority: Seniority::new(&source, None),
            source,
            slot: slot.clone(),
            hosts: vec![host.clone()],
            rules: Rules::Http(health.into_iter().chain(not_found).collect()),
        })));
    }
}

fn json(name: &str, wanted: Match, status: u16, body: &str) -> Rule {
    let set = vec![("content-type".into(), "application/json".into())];
    let features =
        vec![ir::ResponseHeaders(HeaderChanges { set, ..HeaderChanges::default() }).into()];
    Rule {
        features,
        ..Rule::answering(
            name.into(),
            vec![wanted],
            Action::Respond { status, body: Some(body.into()) },
        )
    }
}
