//! Decides which paths get 400, because Envoy and a backend may read them in two ways.
//!
//! A backend gets a path as it was sent, so `/admin;a/x` does not match the rule for `/admin`, and
//! yet Tomcat serves it as `/admin/x`. Such a path is refused if it is about to be forwarded
//! without a guard that it would have met in its other reading.

mod automaton;
mod spellings;

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use automaton::Automaton;
pub(crate) use spellings::DOT_SEGMENT;

use super::host_routes::Candidate;
use crate::{
    ir::{Action, ExternalAuth, Feature, Match, PathMatch, Rule, Traffic, regex},
    resource::Key,
};

/// Some requests that get 400. The patterns are for the path with its query.
pub(crate) struct PathCheck<'c> {
    /// Unset for any.
    pub method: Option<&'static str>,
    pub all_of: Vec<String>,
    pub unless: Vec<String>,
    pub reason: Reason<'c>,
}

#[derive(Clone, Copy)]
pub(crate) enum Reason<'c> {
    DotSegment,
    /// An auth server and the backend may disagree on its segments.
    AuthServer,
    /// Without its parameters, it may not match its rule.
    Parameters,
    /// A backend may take it for a path of this guarded rule.
    Guarded(&'c Key, &'c Rule),
}

impl<'c> PathCheck<'c> {
    fn new(pattern: impl Into<String>, reason: Reason<'c>) -> Self {
        Self { method: None, all_of: vec![pattern.into()], unless: Vec::new(), reason }
    }

    fn refuses(&self, method: &str, path_and_query: &str) -> bool {
        let is_met = |pattern: &String| regex::is_match(pattern, path_and_query);
        self.method.is_none_or(|it| it == method)
            && self.all_of.iter().all(is_met)
            && !self.unless.iter().any(is_met)
    }
}

/// The checks of one virtual host.
pub(crate) struct PathChecks<'c> {
    /// False if the host treats all paths alike, so that no dot segment can lead out of anything.
    pub refuses_dot_segments: bool,
    /// It comes before the checks of the listener.
    pub of_listener: Option<PathCheck<'c>>,
    /// For the other spellings of its guarded paths. They are held once, whichever matches need them.
    pub of_host: Vec<PathCheck<'c>>,
    /// In the order of the matches.
    pub of_matches: Vec<MatchChecks<'c>>,
}

#[derive(Default)]
pub(crate) struct MatchChecks<'c> {
    /// Whether [`PathChecks::of_host`] apply to its requests.
    pub has_those_of_host: bool,
    pub own: Vec<PathCheck<'c>>,
}

impl<'c> PathChecks<'c> {
    /// `matches` are in the order in which they are tried.
    pub fn new(traffic: &Traffic, matches: &[Candidate<'c>]) -> Self {
        let guarded = GuardedMatches::new(matches);
        // The positions of the guarded matches whose other spellings the host refuses.
        let mut protected = BTreeSet::new();
        let mut of_matches = Vec::new();
        for (at, &(_, rule, wanted)) in matches.iter().enumerate() {
            let forwards = rule.shares.iter().any(|it| matches!(it.action, Action::Forward(_)));
            // Nobody can choose the spelling of an exact path.
            if !forwards || matches!(wanted.path, PathMatch::Exact(_)) {
                of_matches.push(MatchChecks::default());
                continue;
            }
            let (told_apart, at_risk): (Vec<_>, Vec<_>) =
                (guarded.at_risk_from(rule, wanted).into_iter())
                    .partition(|it| it.differs_only_by_case_from(wanted));
            let outranked = at_risk.iter().filter(|it| it.position > at);
            let mut own = own_checks(rule, wanted, outranked.copied());
            // Every spelling of a path is under the root.
            let others = at_risk.iter().filter(|it| !it.wanted.path.is_any());
            let mut others = Vec::from_iter(others.map(|it| it.position));
            // The host's checks may have one for the match that it is told apart from.
            if !told_apart.is_empty() {
                own.extend(others.drain(..).map(|it| other_spellings(matches[it], false)));
            }
            of_matches.push(MatchChecks { has_those_of_host: !others.is_empty(), own });
            protected.extend(others);
        }

        let first_checked = of_matches.iter().position(|it| it.has_those_of_host);
        let of_host =
            protected.into_iter().map(|at| other_spellings(matches[at], first_checked > Some(at)));
        let has_checks = matches!(traffic, Traffic::Http(checks) if !checks.is_empty());
        let reads_path =
            |it: &Feature| matches!(it, Feature::PathChange(_) | Feature::ExternalAuth(_));
        let depends_on_path = |(_, rule, wanted): &Candidate<'_>| {
            !wanted.path.is_any() || rule.all_features().any(reads_path)
        };
        Self {
            refuses_dot_segments: has_checks || matches.iter().any(depends_on_path),
            of_listener: has_checks
                .then(|| PathCheck::new(spellings::AMBIGUOUS, Reason::AuthServer)),
            of_host: of_host.collect(),
            of_matches,
        }
    }

    /// Why a request gets 400, if it does. `position` is that of the match that takes it.
    pub fn refusal(
        &self,
        position: Option<usize>,
        method: &str,
        path_and_query: &str,
    ) -> Option<Reason<'c>> {
        // Envoy runs no filter for a request without a route. Behind a listener's checks, all have one.
        if position.is_none() && self.of_listener.is_none() {
            return None;
        }
        if self.refuses_dot_segments && regex::is_match(DOT_SEGMENT, path_and_query) {
            return Some(Reason::DotSegment);
        }
        let of_match = position.iter().map(|at| &self.of_matches[*at]);
        let of_match = of_match
            .flat_map(|it| self.of_host.iter().filter(|_| it.has_those_of_host).chain(&it.own));
        let mut all = self.of_listener.iter().chain(of_match);
        all.find(|it| it.refuses(method, path_and_query)).map(|it| it.reason)
    }
}

/// Refuses the paths that a backend may take for those of a guarded match. It `is_tried_first` if
/// it comes before each match that has the check.
fn other_spellings<'c>(
    (route, rule, wanted): Candidate<'c>,
    is_tried_first: bool,
) -> PathCheck<'c> {
    // If it takes all of its paths, the check never sees one, and its pattern can join others in
    // a single expression.
    let takes_all = is_tried_first
        && wanted.headers.is_empty()
        && wanted.query.is_empty()
        && wanted.grpc.is_none();
    PathCheck {
        method: wanted.method,
        all_of: vec![spellings::in_any_spelling(&wanted.path)],
        unless: Vec::from_iter((!takes_all).then(|| spellings::as_written(&wanted.path))),
        reason: Reason::Guarded(&route.source, rule),
    }
}

/// `outranked` are the guarded matches that come after `wanted`, with guards that `rule` lacks.
fn own_checks<'c: 'g, 'g>(
    rule: &Rule,
    wanted: &Match,
    outranked: impl Iterator<Item = &'g Guarded<'c>>,
) -> Vec<PathCheck<'c>> {
    static AMBIGUOUS: LazyLock<Automaton> = LazyLock::new(|| {
        Automaton::new(&regex::syntax_tree(spellings::AMBIGUOUS).expect("it is a constant"))
    });
    let mut servers = rule.all_features().filter_map(Feature::get::<ExternalAuth>);
    if servers.any(|it| !it.allows_ambiguous_paths) {
        return vec![PathCheck::new(spellings::AMBIGUOUS, Reason::AuthServer)];
    }
    // A path that starts with a prefix does so in every reading.
    let PathMatch::Regex(_) = wanted.path else { return Vec::new() };
    let (tree, mut checks) = (spellings::tree(&wanted.path), Vec::new());
    if automaton::can_be_met_by_parameters(&tree) {
        checks.push(PathCheck::new(spellings::WITH_PARAMETERS, Reason::Parameters));
    }
    let mut outranked = outranked.peekable();
    if outranked.peek().is_some()
        && Automaton::new(&automaton::without_open_end(&tree)).intersects(&AMBIGUOUS)
    {
        // In another reading, such a path may leave this pattern and stay within the guarded one.
        let paths = Automaton::new(&tree);
        checks.extend(outranked.filter(|it| it.paths().intersects(&paths)).map(|it| PathCheck {
            method: it.wanted.method,
            all_of: vec![spellings::AMBIGUOUS.into(), spellings::as_written(&it.wanted.path)],
            unless: Vec::new(),
            reason: Reason::Guarded(it.source, it.rule),
        }));
    }
    checks
}

struct Guarded<'c> {
    position: usize,
    source: &'c Key,
    rule: &'c Rule,
    wanted: &'c Match,
    paths: OnceCell<Automaton>,
}

impl Guarded<'_> {
    fn paths(&self) -> &Automaton {
        self.paths.get_or_init(|| Automaton::new(&spellings::tree(&self.wanted.path)))
    }

    /// A guard on `/docs` does not close a rule for `/Docs`: its author has told the two apart.
    fn differs_only_by_case_from(&self, other: &Match) -> bool {
        let (PathMatch::Prefix(ours), PathMatch::Prefix(theirs)) = (&self.wanted.path, &other.path)
        else {
            return false;
        };
        let (ours, theirs) = (format!("{ours}/"), format!("{theirs}/"));
        theirs.get(..ours.len()).is_some_and(|it| it != ours && it.eq_ignore_ascii_case(&ours))
    }

    /// Whether `other` forwards some request that this rule would have turned away.
    fn is_stricter_than(&self, other: &Rule) -> bool {
        let has = |guard: &Feature| {
            other.shares.iter().all(|share| other.features_of(share).any(|it| it == guard))
        };
        self.rule.shares.iter().all(|it| it.action.is_refusal())
            || !self.rule.all_features().filter(|it| it.is_guard()).all(has)
    }
}

/// By their [`automaton::beginning`] in lower case.
struct GuardedMatches<'c>(BTreeMap<String, Vec<Guarded<'c>>>);

impl<'c> GuardedMatches<'c> {
    fn new(matches: &[Candidate<'c>]) -> Self {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (position, &(route, rule, wanted)) in matches.iter().enumerate() {
            if rule.is_guarded() && !wanted.is_last_resort() {
                let (source, beginning) = (&route.source, automaton::beginning(&wanted.path));
                let alike = all.entry(beginning.to_ascii_lowercase()).or_default();
                alike.push(Guarded { position, source, rule, wanted, paths: OnceCell::new() });
            }
        }
        Self(all)
    }

    /// Those with a guard that `rule` lacks, and a path of which `wanted` may match some spelling.
    fn at_risk_from(&self, rule: &Rule, wanted: &Match) -> Vec<&Guarded<'c>> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let key = automaton::beginning(&wanted.path).to_ascii_lowercase();
        let above = key.match_indices('/').filter_map(|(at, _)| self.0.get(&key[..=at]));
        let below = self.0.range(key.clone()..).take_while(|(it, _)| it.starts_with(&key));
        let below = below.filter(|(it, _)| **it != key).flat_map(|(_, all)| all);
        let near = above.flatten().chain(below).filter(|it| {
            it.wanted.method.zip(wanted.method).is_none_or(|(theirs, ours)| theirs == ours)
        });
        near.filter(|it| it.is_stricter_than(rule)).collect()
    }
}
