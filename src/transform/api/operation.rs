//! [`Operation`], the form that all API kinds share: a method and path, with policies and an
//! upstream. [`build_rules`] turns an API's operations into IR rules.

use std::time::Duration;

use super::{
    OperationBuilder,
    path::{self, PathPattern},
    policies::PolicyChain,
    reserved,
    upstream::Upstream,
};
use crate::{
    ir::{
        self, Action, Feature, Match, Name, PathChange, PathMatch, Regex, Rule, SegmentRank,
        ValueMatch, WeightedAction,
    },
    resource::{
        api::{
            ApiContext, Resilience,
            policies::{PathRewrite, Substitution},
        },
        field::{Hostname, require},
    },
    status::Refusal,
    transform::{
        feature::rewrite::absolute_path,
        policy::{BaseRules, RuleMetadata},
        route::ConvertedRules,
    },
};

/// The value that selects the default in any `vhost` or `vhosts` field.
pub(super) const DEFAULT_HOST: &str = "_gateway_default_";

/// One method and path of an API, with everything needed to serve it.
#[derive(Clone)]
pub(in crate::transform) struct Operation {
    pub(super) method: &'static str,
    /// The API's path prefix, without a trailing slash.
    pub(super) context: String,
    pub(super) path: PathPattern,
    pub(super) match_mode: MatchMode,
    /// Whether a path with a parameter also matches with a trailing slash, as a literal path does.
    pub(super) allows_trailing_slash: bool,
    pub(super) headers: Vec<(Name, ValueMatch)>,
    pub(super) query: Vec<(Name, ValueMatch)>,
    pub(super) chain: PolicyChain,
    /// `None` if the upstream could not be resolved.
    pub(super) upstream: Option<Upstream>,
    /// The path to send after the upstream's base path. If `None`, the request's path without the
    /// context is sent.
    pub(super) upstream_path: Option<String>,
    pub(super) timeout: Duration,
    pub(super) idle_timeout: Option<Duration>,
}

/// How an operation's path is matched, and what precedence the match has.
#[derive(Clone, PartialEq)]
pub(super) enum MatchMode {
    /// Matches the path pattern, with precedence decided segment by segment.
    Pattern,
    /// Matches exactly this path, and takes precedence over all patterns.
    Exact(String),
    /// Takes precedence over all other patterns in the context. Used for the exceptions of an
    /// `allow_all` LlmProvider.
    HighestPrecedence,
}

/// An API's context with `$version` replaced, and without a trailing slash.
pub(super) fn context_path(context: Option<&ApiContext>, version: &str) -> String {
    context.map_or("", |it| &it.0).replace("$version", version).trim_end_matches('/').into()
}

/// Parses a list of hostnames separated by `;`. An empty result means all hostnames.
pub(super) fn parse_hostnames(text: &str) -> Result<Vec<Hostname>, String> {
    let hosts: Vec<_> = text.split(';').map(str::trim).filter(|it| !it.is_empty()).collect();
    match hosts.iter().any(|it| ["*", DEFAULT_HOST].contains(it)) {
        true => Ok(Vec::new()),
        false => hosts.iter().map(|it| Hostname::parse(&it.to_ascii_lowercase())).collect(),
    }
}

pub(super) fn parse_vhost(text: Option<&str>) -> Result<Vec<Hostname>, String> {
    parse_hostnames(text.unwrap_or_default()).map_err(|cause| format!("spec.vhost: {cause}"))
}

impl Operation {
    pub(super) fn new(
        method: &'static str,
        context: &str,
        path: PathPattern,
        chain: PolicyChain,
        upstream: Option<Upstream>,
    ) -> Self {
        Self {
            method,
            context: context.into(),
            path,
            match_mode: MatchMode::Pattern,
            allows_trailing_slash: false,
            headers: Vec::new(),
            query: Vec::new(),
            chain,
            upstream,
            upstream_path: None,
            timeout: Duration::ZERO,
            idle_timeout: None,
        }
    }

    /// Overrides the operation's timeouts with those that `resilience` sets.
    pub fn with_timeouts(self, resilience: Resilience) -> Self {
        Self {
            timeout: resilience.timeout.map_or(self.timeout, |it| it.0),
            idle_timeout: resilience.idle_timeout.map(|it| it.0).or(self.idle_timeout),
            ..self
        }
    }

    pub fn literal_path_prefix(&self) -> String {
        format!("{}{}", self.context, self.path.literal_prefix())
    }

    fn name(&self) -> Name {
        format!("{} {}{}", self.method, self.context, self.path).into()
    }

    /// A regular expression for all paths that the operation matches, including the context.
    fn regex(&self) -> String {
        let tail = match (&self.match_mode, self.path.is_prefix, self.path.is_literal()) {
            (MatchMode::Exact(path), ..) => {
                return Regex::escape(&self.context) + &path::literal_regex(path);
            }
            (_, true, _) => "(?:/[^?]*)?",
            (_, false, true) => "/?",
            (_, false, false) if self.allows_trailing_slash => "/?",
            (_, false, false) => "",
        };
        format!("{}{}{tail}", Regex::escape(&self.context), self.path.regex())
    }

    fn matches(&self) -> Result<Vec<Match>, String> {
        let fixed = self.literal_path_prefix();
        let mut paths = match (&self.match_mode, self.path.is_prefix, self.path.is_literal()) {
            (MatchMode::Exact(path), ..) => {
                vec![PathMatch::Exact(format!("{}{path}", self.context).into())]
            }
            (_, true, true) => vec![PathMatch::prefix(&fixed)],
            (_, false, true) => [format!("{fixed}/"), fixed]
                .into_iter()
                .filter(|it| !it.is_empty())
                .map(|it| PathMatch::Exact(it.into()))
                .collect(),
            (.., false) => vec![PathMatch::Regex(Regex::parse(&self.regex())?)],
        };
        if self.path.is_literal() && self.path.literal_prefix().contains(path::is_reserved_char) {
            paths.push(PathMatch::Regex(Regex::parse(&self.regex())?));
        }
        let context = self.context.matches('/').map(|_| SegmentRank::Literal);
        let segment_ranks = match self.match_mode {
            MatchMode::Pattern => Some(context.chain(self.path.ranks()).collect()),
            MatchMode::HighestPrecedence => Some(
                context.chain([SegmentRank::HighestPrecedence]).chain(self.path.ranks()).collect(),
            ),
            MatchMode::Exact(_) => None,
        };
        let (method, headers, query) =
            (Some(self.method), self.headers.clone(), self.query.clone());
        let shared =
            Match { method, headers, query, segment_ranks, ..Match::path(PathMatch::prefix("/")) };
        Ok(paths.into_iter().map(|path| Match { path, ..shared.clone() }).collect())
    }

    /// The rules that serve this operation. Returns `Ok(None)` if one of its policies or its
    /// upstream is invalid; that error has already been recorded.
    fn rules(&self, matches: &[Match]) -> Result<Option<Vec<Rule>>, String> {
        let chain = &self.chain;
        if chain.is_invalid {
            return Ok(None);
        }
        let mut rule = Rule::with_action(
            self.name(),
            matches.into(),
            Action::Respond { status: 500, body: None },
        );
        rule.features = chain.features.iter().chain(&chain.response_features).cloned().collect();
        rule.check_step_count()?;
        if let Some(action) = &chain.action {
            rule.actions[0].action = action.clone();
            return Ok(Some(vec![rule]));
        }

        let Some(upstream) = &self.upstream else { return Ok(None) };
        let (target, mut rules) =
            (chain.dynamic_endpoint.as_ref().unwrap_or(&upstream.target), Vec::new());
        rule.features.extend(
            chain
                .host_rewrite
                .clone()
                .filter(|_| !upstream.rewrites_host)
                .into_iter()
                .chain(upstream.credential.clone()),
        );
        let weighted_action = |(weight, backend, host): &(u32, Name, Name)| {
            let features = Vec::from_iter(
                upstream.rewrites_host.then(|| ir::HostRewrite(host.clone()).into()),
            );
            WeightedAction { weight: *weight, action: Action::Forward(backend.clone()), features }
        };
        rule.actions = target.servers.iter().map(weighted_action).collect();
        (rule.timeout, rule.idle_timeout) = (Some(self.timeout), self.idle_timeout);

        if let Some(PathRewrite::Regex { replace_regex_match }) = chain.path_rewrite.as_deref() {
            rules.push(self.regex_rewrite_rule(&rule, replace_regex_match, &target.base_path)?);
        }
        rule.features.push(Feature::from(self.path_change(&target.base_path)?));
        rules.push(rule);
        Ok(Some(rules))
    }

    /// How to rewrite the request's path for an upstream whose base path is `base`.
    fn path_change(&self, base: &str) -> Result<PathChange, String> {
        let full = |path: &str| {
            PathChange::Full(
                Some(format!("{base}{path}"))
                    .filter(|it| !it.is_empty())
                    .unwrap_or("/".into())
                    .into(),
            )
        };
        let rebase = |from: &str, to: &str| PathChange::ExplicitPrefix {
            from: from.into(),
            to: format!("{base}{to}").into(),
        };
        Ok(match (self.chain.path_rewrite.as_deref(), &self.upstream_path) {
            (Some(PathRewrite::Prefix { replace_prefix_match: to }), _) if self.path.is_prefix => {
                require(
                    self.path.is_literal(),
                    || "ReplacePrefixMatch is not supported for a path with both a parameter and '*'",
                )?;
                rebase(&self.literal_path_prefix(), absolute_path(to, false)?.trim_end_matches('/'))
            }
            (
                Some(
                    PathRewrite::Prefix { replace_prefix_match: path }
                    | PathRewrite::Full { replace_full_path: path },
                ),
                _,
            ) => full(&absolute_path(path, false)?),
            (_, Some(path)) => full(path),
            _ if self.path.is_root() => full("/"),
            _ => rebase(&self.context, ""),
        })
    }

    /// A copy of `rule` for the requests whose path contains the `ReplaceRegexMatch` pattern. Envoy
    /// rewrites a path only once, so one substitution has to remove the context, add the base path
    /// and apply the user's pattern.
    fn regex_rewrite_rule(
        &self,
        rule: &Rule,
        rewrite: &Substitution,
        base: &str,
    ) -> Result<Rule, String> {
        let groups = Regex::parse(&rewrite.pattern)?.groups();
        let anchored = rewrite.pattern.strip_prefix('^');
        let head = format!(
            "{}({})",
            Regex::escape(&self.context),
            if anchored.is_some() { "" } else { ".*?" }
        );
        let pattern = format!("{head}(?:{})", anchored.unwrap_or(&rewrite.pattern));
        let substitution = format!(
            "{}\\1{}",
            base.replace('\\', r"\\"),
            shift_capture_groups(&rewrite.substitution, groups)?
        )
        .into();

        let mut first = Match {
            path: PathMatch::Regex(Regex::parse(&format!("{pattern}.*"))?),
            ..rule.matches[0].clone()
        };
        first.headers.push((
            ":path".into(),
            ValueMatch::Regex(Regex::parse(&format!(
                r"{}(?:\?.*)?",
                self.regex().replace("[^/]", "[^/?]")
            ))?),
        ));
        // This rule has to be tried before `rule`, but an exact match precedes all patterns.
        require(
            first.segment_ranks.is_some(),
            || "ReplaceRegexMatch is not supported for a match of type Exact",
        )?;
        let mut rule = Rule { matches: vec![first], ..rule.clone() };
        rule.features.push(Feature::from(PathChange::Regex {
            pattern: Regex::parse(&format!("^{pattern}"))?,
            substitution,
        }));
        Ok(rule)
    }
}

/// Converts `substitution` to RE2 syntax and adds 1 to each group number, because the caller puts a
/// capture group of its own in front.
fn shift_capture_groups(substitution: &str, groups: usize) -> Result<String, String> {
    absolute_path(substitution, false)?;
    let (mut shifted, mut rest) = (String::new(), substitution);
    while let Some((before, after)) = rest.split_once(['$', '\\']) {
        let braced = after.strip_prefix('{').and_then(|it| it.split_once('}'));
        let (number, tail) = braced.or(after.split_at_checked(1)).unwrap_or_default();
        let number = number.parse::<usize>().ok().filter(|it| (1..=groups.min(8)).contains(it));
        let number = number.ok_or("in a substitution, '$' and '\\' must be followed by the number of one of the pattern's capture groups, from 1 to 8")?;
        (shifted, rest) = (format!("{shifted}{before}\\{}", number + 1), tail);
    }
    Ok(shifted + rest)
}

/// Builds the rules for `operations`. An invalid operation responds with 500. If the API as a whole
/// has `failures`, such as a template that cannot be expanded, all operations do.
pub(super) fn build_rules(
    builder: &mut OperationBuilder<'_, '_, '_>,
    operations: &[Operation],
    failures: &[Refusal],
) -> ConvertedRules {
    let (mut rules, mut serves_any) = (Vec::new(), false);
    for operation in operations {
        let (name, may_guard) = (operation.name(), operation.chain.may_guard());
        let checked = require(
            !reserved::is_reserved_path(&operation.literal_path_prefix()),
            || "the path is reserved for the gateway's health checks",
        )
        .and_then(|()| operation.matches());
        let Some(matches) = checked.map_or_else(|cause| builder.record_error(&name, cause), Some)
        else {
            let start = Match {
                method: Some(operation.method),
                is_widened: true,
                ..Match::path(PathMatch::prefix(&operation.literal_path_prefix()))
            };
            let may_guard =
                may_guard && !reserved::is_reserved_path(&operation.literal_path_prefix());
            let metadata = RuleMetadata { may_guard, is_invalid: true, ..RuleMetadata::default() };
            rules.push((Rule::with_action(name, vec![start], Action::CLOSED), metadata));
            continue;
        };
        let own =
            operation.rules(&matches).unwrap_or_else(|cause| builder.record_error(&name, cause));
        let own = own.filter(|_| failures.is_empty());
        serves_any |= own.is_some();
        let own = own.unwrap_or_else(|| vec![Rule::with_action(name, matches, Action::CLOSED)]);
        rules.extend(
            own.into_iter()
                .map(|rule| (rule, RuleMetadata { may_guard, ..RuleMetadata::default() })),
        );
    }
    let dropped =
        if failures.is_empty() { std::mem::take(&mut builder.errors) } else { failures.into() };
    ConvertedRules {
        base_rules: BaseRules::http(rules),
        serves_no_rule: !serves_any && !dropped.is_empty(),
        dropped,
    }
}
