//! Decides which request paths get 400, because Envoy and a backend may interpret them differently.
//!
//! A backend receives the path as the client sent it. `/admin;a/x` does not match the rule for
//! `/admin`, and yet Tomcat serves it as `/admin/x`. Such a path is rejected if it would be
//! forwarded without a guard that applies to the backend's interpretation. See `docs/paths.md`.
//!
//! [`PathChecks`] computes the checks for one virtual host. [`spellings`] builds their regular
//! expressions, and [`automaton`] compares path patterns to find out which checks are needed.

mod automaton;
mod spellings;

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use automaton::Automaton;
pub(crate) use spellings::DOT_SEGMENT;

use super::host_routes::RuleMatch;
use crate::{
    ir::{Action, ExternalAuth, Feature, ListenerTraffic, Match, PathMatch, Rule, regex},
    resource::Key,
};

/// A condition under which a request gets 400. The patterns match the path including its query.
pub(crate) struct PathCheck<'c> {
    /// `None` matches any method.
    pub method: Option<&'static str>,
    /// The request is rejected only if it matches all of these patterns.
    pub all_of: Vec<String>,
    /// The request is not rejected if it matches any of these patterns.
    pub unless: Vec<String>,
    pub reason: Reason<'c>,
}

/// Why a path is rejected.
#[derive(Clone, Copy)]
pub(crate) enum Reason<'c> {
    /// The path has a `.` or `..` segment that Envoy has not resolved and a backend may.
    DotSegment,
    /// The external authorization server and the backend may split the path differently.
    AuthServer,
    /// The path may no longer match its rule once a backend has dropped its `;parameters`.
    Parameters,
    /// A backend may interpret the path as one that this guarded rule matches.
    Guarded(&'c Key, &'c Rule),
}

impl<'c> PathCheck<'c> {
    fn new(pattern: impl Into<String>, reason: Reason<'c>) -> Self {
        Self { method: None, all_of: vec![pattern.into()], unless: Vec::new(), reason }
    }

    fn rejects(&self, method: &str, path_and_query: &str) -> bool {
        let is_met = |pattern: &String| regex::is_match(pattern, path_and_query);
        self.method.is_none_or(|it| it == method)
            && self.all_of.iter().all(is_met)
            && !self.unless.iter().any(is_met)
    }
}

/// The path checks of one virtual host.
pub(crate) struct PathChecks<'c> {
    /// False if the host treats all paths alike, so that a dot segment cannot bypass anything.
    pub rejects_dot_segments: bool,
    /// Rejects ambiguous paths before the listener's external authorization, if it has any.
    pub listener_check: Option<PathCheck<'c>>,
    /// Reject other spellings of the host's guarded paths. They are stored once per virtual host,
    /// however many matches need them.
    pub host_checks: Vec<PathCheck<'c>>,
    /// One entry per match, in the order of the matches.
    pub match_checks: Vec<MatchChecks<'c>>,
}

/// The path checks for the requests that one match receives.
#[derive(Default)]
pub(crate) struct MatchChecks<'c> {
    /// Whether [`PathChecks::host_checks`] apply as well.
    pub uses_host_checks: bool,
    pub own: Vec<PathCheck<'c>>,
}

impl<'c> PathChecks<'c> {
    /// `matches` are in the order in which they are tried.
    pub fn new(traffic: &ListenerTraffic, matches: &[RuleMatch<'c>]) -> Self {
        let guarded = GuardedMatches::new(matches);
        // The positions of the guarded matches whose other spellings the virtual host rejects.
        let mut protected = BTreeSet::new();
        let mut match_checks = Vec::new();
        for (at, &(_, rule, route_match)) in matches.iter().enumerate() {
            let forwards = rule.actions.iter().any(|it| matches!(it.action, Action::Forward(_)));
            // A client cannot vary the spelling of a path that must match exactly.
            if !forwards || matches!(route_match.path, PathMatch::Exact(_)) {
                match_checks.push(MatchChecks::default());
                continue;
            }
            let (case_variants, at_risk): (Vec<_>, Vec<_>) =
                (guarded.bypassable_through(rule, route_match).into_iter())
                    .partition(|it| it.differs_only_by_case_from(route_match));
            let outranked = at_risk.iter().filter(|it| it.position > at);
            let mut own = own_checks(rule, route_match, outranked.copied());
            // A guard on the root prefix needs no such check: every spelling is under the root.
            let others = at_risk.iter().filter(|it| !it.route_match.path.is_any());
            let mut others = Vec::from_iter(others.map(|it| it.position));
            // The host's checks may reject this match's own paths as spellings of a guarded path
            // that differs only by case. So this match gets its own copy of the other checks.
            if !case_variants.is_empty() {
                own.extend(others.drain(..).map(|it| other_spellings_check(matches[it], false)));
            }
            match_checks.push(MatchChecks { uses_host_checks: !others.is_empty(), own });
            protected.extend(others);
        }

        let first_checked = match_checks.iter().position(|it| it.uses_host_checks);
        let host_checks = protected
            .into_iter()
            .map(|at| other_spellings_check(matches[at], first_checked > Some(at)));
        let has_checks = matches!(traffic, ListenerTraffic::Http(checks) if !checks.is_empty());
        let reads_path =
            |it: &Feature| matches!(it, Feature::PathChange(_) | Feature::ExternalAuth(_));
        let depends_on_path = |(_, rule, route_match): &RuleMatch<'_>| {
            !route_match.path.is_any() || rule.all_features().any(reads_path)
        };
        Self {
            rejects_dot_segments: has_checks || matches.iter().any(depends_on_path),
            listener_check: has_checks
                .then(|| PathCheck::new(spellings::AMBIGUOUS, Reason::AuthServer)),
            host_checks: host_checks.collect(),
            match_checks,
        }
    }

    /// Why a request gets 400, or `None` if it passes. `position` is the index of the match that
    /// receives the request.
    pub fn rejection_reason(
        &self,
        position: Option<usize>,
        method: &str,
        path_and_query: &str,
    ) -> Option<Reason<'c>> {
        // Envoy runs no filter for a request without a route. If the listener has external
        // authorization, every request has a route.
        if position.is_none() && self.listener_check.is_none() {
            return None;
        }
        if self.rejects_dot_segments && regex::is_match(DOT_SEGMENT, path_and_query) {
            return Some(Reason::DotSegment);
        }
        let applicable = position.iter().map(|at| &self.match_checks[*at]);
        let applicable = applicable
            .flat_map(|it| self.host_checks.iter().filter(|_| it.uses_host_checks).chain(&it.own));
        let mut all = self.listener_check.iter().chain(applicable);
        all.find(|it| it.rejects(method, path_and_query)).map(|it| it.reason)
    }
}

/// A check that rejects the paths that a backend may interpret as matching a guarded match.
/// `is_tried_first` says that the guarded match precedes every match that runs the check.
fn other_spellings_check<'c>(
    (route, rule, route_match): RuleMatch<'c>,
    is_tried_first: bool,
) -> PathCheck<'c> {
    // If the guarded match receives every request for its literal paths, the check never sees one.
    // It then needs no `unless`, so its pattern can be merged with others into one expression.
    let takes_all = is_tried_first
        && route_match.headers.is_empty()
        && route_match.query.is_empty()
        && route_match.grpc.is_none();
    PathCheck {
        method: route_match.method,
        all_of: vec![spellings::in_any_spelling(&route_match.path)],
        unless: Vec::from_iter((!takes_all).then(|| spellings::as_written(&route_match.path))),
        reason: Reason::Guarded(&route.source, rule),
    }
}

/// The checks that only this match needs. `outranked` are the guarded matches that come after
/// `route_match` and have guards that `rule` lacks.
fn own_checks<'c: 'g, 'g>(
    rule: &Rule,
    route_match: &Match,
    outranked: impl Iterator<Item = &'g GuardedMatch<'c>>,
) -> Vec<PathCheck<'c>> {
    static AMBIGUOUS: LazyLock<Automaton> = LazyLock::new(|| {
        Automaton::new(&regex::syntax_tree(spellings::AMBIGUOUS).expect("it is a constant"))
    });
    let mut servers = rule.all_features().filter_map(Feature::get::<ExternalAuth>);
    if servers.any(|it| !it.allows_ambiguous_paths) {
        return vec![PathCheck::new(spellings::AMBIGUOUS, Reason::AuthServer)];
    }
    // A path that starts with a prefix still does so however a backend interprets it.
    let PathMatch::Regex(_) = route_match.path else { return Vec::new() };
    let (tree, mut checks) = (spellings::path_syntax_tree(&route_match.path), Vec::new());
    if automaton::can_match_in_parameters(&tree) {
        checks.push(PathCheck::new(spellings::WITH_PARAMETERS, Reason::Parameters));
    }
    let mut outranked = outranked.peekable();
    if outranked.peek().is_some()
        && Automaton::new(&automaton::without_trailing_wildcard(&tree)).intersects(&AMBIGUOUS)
    {
        // As a backend interprets it, an ambiguous path may no longer match this pattern, but still
        // match the guarded one.
        let paths = Automaton::new(&tree);
        checks.extend(outranked.filter(|it| it.paths().intersects(&paths)).map(|it| PathCheck {
            method: it.route_match.method,
            all_of: vec![spellings::AMBIGUOUS.into(), spellings::as_written(&it.route_match.path)],
            unless: Vec::new(),
            reason: Reason::Guarded(it.source, it.rule),
        }));
    }
    checks
}

/// A match of a rule that has a guard, with its position in the virtual host.
struct GuardedMatch<'c> {
    position: usize,
    source: &'c Key,
    rule: &'c Rule,
    route_match: &'c Match,
    paths: OnceCell<Automaton>,
}

impl GuardedMatch<'_> {
    fn paths(&self) -> &Automaton {
        self.paths
            .get_or_init(|| Automaton::new(&spellings::path_syntax_tree(&self.route_match.path)))
    }

    /// A guard on `/docs` does not affect a rule for `/Docs`, which is taken to be deliberate.
    fn differs_only_by_case_from(&self, other: &Match) -> bool {
        let (PathMatch::Prefix(ours), PathMatch::Prefix(theirs)) =
            (&self.route_match.path, &other.path)
        else {
            return false;
        };
        let (ours, theirs) = (format!("{ours}/"), format!("{theirs}/"));
        theirs.get(..ours.len()).is_some_and(|it| it != ours && it.eq_ignore_ascii_case(&ours))
    }

    /// Whether `other` forwards some request that this match's rule would have denied.
    fn is_stricter_than(&self, other: &Rule) -> bool {
        let has = |guard: &Feature| {
            other.actions.iter().all(|action| other.features_of(action).any(|it| it == guard))
        };
        self.rule.actions.iter().all(|it| it.action.is_error_response())
            || !self.rule.all_features().filter(|it| it.is_guard()).all(has)
    }
}

/// The guarded matches of a virtual host, indexed by their lowercased
/// [`automaton::literal_prefix`].
struct GuardedMatches<'c>(BTreeMap<String, Vec<GuardedMatch<'c>>>);

impl<'c> GuardedMatches<'c> {
    fn new(matches: &[RuleMatch<'c>]) -> Self {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (position, &(route, rule, route_match)) in matches.iter().enumerate() {
            if rule.is_guarded() && !route_match.has_lowest_precedence() {
                let (source, prefix) =
                    (&route.source, automaton::literal_prefix(&route_match.path));
                let alike = all.entry(prefix.to_ascii_lowercase()).or_default();
                alike.push(GuardedMatch {
                    position,
                    source,
                    rule,
                    route_match,
                    paths: OnceCell::new(),
                });
            }
        }
        Self(all)
    }

    /// The guarded matches that could be bypassed through `route_match`: they have a guard that
    /// `rule` lacks, and `route_match` may match some spelling of one of their paths.
    fn bypassable_through(&self, rule: &Rule, route_match: &Match) -> Vec<&GuardedMatch<'c>> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let key = automaton::literal_prefix(&route_match.path).to_ascii_lowercase();
        let above = key.match_indices('/').filter_map(|(at, _)| self.0.get(&key[..=at]));
        let below = self.0.range(key.clone()..).take_while(|(it, _)| it.starts_with(&key));
        let below = below.filter(|(it, _)| **it != key).flat_map(|(_, all)| all);
        let near = above.flatten().chain(below).filter(|it| {
            it.route_match
                .method
                .zip(route_match.method)
                .is_none_or(|(theirs, ours)| theirs == ours)
        });
        near.filter(|it| it.is_stricter_than(rule)).collect()
    }
}
