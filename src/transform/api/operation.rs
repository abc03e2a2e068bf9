//! An operation, and the rules that it stands for.

use std::time::Duration;

use super::{
    Builder,
    path::{self, Pattern},
    policies::Chain,
    reserved,
    upstream::Upstream,
};
use crate::{
    ir::{
        self, Action, Feature, Match, Name, PathChange, PathMatch, Rank, Regex, Rule, Share,
        ValueMatch,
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
        feature::rewrite::rooted,
        policy::{Drafts, RuleDraft},
        route::Lowered,
    },
};

/// Stands for the default wherever a host is given.
pub(super) const DEFAULT_HOST: &str = "_gateway_default_";

#[derive(Clone)]
pub(in crate::transform) struct Operation {
    pub(super) method: &'static str,
    /// Without a trailing slash.
    pub(super) context: String,
    pub(super) path: Pattern,
    pub(super) form: Form,
    /// Whether a path with a parameter may end in a slash, as any other may.
    pub(super) is_lax: bool,
    pub(super) headers: Vec<(Name, ValueMatch)>,
    pub(super) query: Vec<(Name, ValueMatch)>,
    pub(super) chain: Chain,
    /// Unset if it cannot be reached.
    pub(super) upstream: Option<Upstream>,
    /// What the upstream gets after its base path, if that is not the path after the context.
    pub(super) upstream_path: Option<String>,
    pub(super) timeout: Duration,
    pub(super) idle_timeout: Option<Duration>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Form {
    Usual,
    /// This very path, which goes before all patterns.
    Exact(String),
    /// It goes before all else in its context.
    Barrier,
}

pub(super) fn context(context: Option<&ApiContext>, version: &str) -> String {
    context.map_or("", |it| &it.0).replace("$version", version).trim_end_matches('/').into()
}

/// Reads hosts that are joined by `;`. With none, any.
pub(super) fn hostnames(text: &str) -> Result<Vec<Hostname>, String> {
    let hosts: Vec<_> = text.split(';').map(str::trim).filter(|it| !it.is_empty()).collect();
    match hosts.iter().any(|it| ["*", DEFAULT_HOST].contains(it)) {
        true => Ok(Vec::new()),
        false => hosts.iter().map(|it| Hostname::parse(&it.to_ascii_lowercase())).collect(),
    }
}

pub(super) fn vhost(text: Option<&str>) -> Result<Vec<Hostname>, String> {
    hostnames(text.unwrap_or_default()).map_err(|cause| format!("spec.vhost: {cause}"))
}

impl Operation {
    pub(super) fn new(
        method: &'static str,
        context: &str,
        path: Pattern,
        chain: Chain,
        upstream: Option<Upstream>,
    ) -> Self {
        Self {
            method,
            context: context.into(),
            path,
            form: Form::Usual,
            is_lax: false,
            headers: Vec::new(),
            query: Vec::new(),
            chain,
            upstream,
            upstream_path: None,
            timeout: Duration::ZERO,
            idle_timeout: None,
        }
    }

    /// Takes the timeouts that `resilience` sets.
    pub fn within(self, resilience: Resilience) -> Self {
        Self {
            timeout: resilience.timeout.map_or(self.timeout, |it| it.0),
            idle_timeout: resilience.idle_timeout.map(|it| it.0).or(self.idle_timeout),
            ..self
        }
    }

    pub fn fixed_path(&self) -> String {
        format!("{}{}", self.context, self.path.fixed())
    }

    fn name(&self) -> Name {
        format!("{} {}{}", self.method, self.context, self.path).into()
    }

    /// All its paths, as one pattern.
    fn regex(&self) -> String {
        let tail = match (&self.form, self.path.is_open, self.path.is_literal()) {
            (Form::Exact(path), ..) => return Regex::escape(&self.context) + &path::literal(path),
            (_, true, _) => "(?:/[^?]*)?",
            (_, false, true) => "/?",
            (_, false, false) if self.is_lax => "/?",
            (_, false, false) => "",
        };
        format!("{}{}{tail}", Regex::escape(&self.context), self.path.regex())
    }

    fn matches(&self) -> Result<Vec<Match>, String> {
        let fixed = self.fixed_path();
        let mut paths = match (&self.form, self.path.is_open, self.path.is_literal()) {
            (Form::Exact(path), ..) => {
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
        if self.path.is_literal() && self.path.fixed().contains(path::is_reserved) {
            paths.push(PathMatch::Regex(Regex::parse(&self.regex())?));
        }
        let context = self.context.matches('/').map(|_| Rank::Literal);
        let segments = match self.form {
            Form::Usual => Some(context.chain(self.path.ranks()).collect()),
            Form::Barrier => {
                Some(context.chain([Rank::Barrier]).chain(self.path.ranks()).collect())
            }
            Form::Exact(_) => None,
        };
        let (method, headers, query) =
            (Some(self.method), self.headers.clone(), self.query.clone());
        let shared =
            Match { method, headers, query, segments, ..Match::path(PathMatch::prefix("/")) };
        Ok(paths.into_iter().map(|path| Match { path, ..shared.clone() }).collect())
    }

    /// `None` if something that it needs is broken, which has been noted.
    fn rules(&self, matches: &[Match]) -> Result<Option<Vec<Rule>>, String> {
        let chain = &self.chain;
        if chain.is_broken {
            return Ok(None);
        }
        let mut rule = Rule::answering(
            self.name(),
            matches.into(),
            Action::Respond { status: 500, body: None },
        );
        rule.features = chain.features.iter().chain(&chain.responses).cloned().collect();
        rule.check_size()?;
        if let Some(action) = &chain.action {
            rule.shares[0].action = action.clone();
            return Ok(Some(vec![rule]));
        }

        let Some(upstream) = &self.upstream else { return Ok(None) };
        let (target, mut rules) = (chain.endpoint.as_ref().unwrap_or(&upstream.target), Vec::new());
        rule.features.extend(
            chain
                .host
                .clone()
                .filter(|_| !upstream.takes_own_host)
                .into_iter()
                .chain(upstream.credential.clone()),
        );
        let share = |(weight, backend, host): &(u32, Name, Name)| {
            let features = Vec::from_iter(
                upstream.takes_own_host.then(|| ir::HostRewrite(host.clone()).into()),
            );
            Share { weight: *weight, action: Action::Forward(backend.clone()), features }
        };
        rule.shares = target.servers.iter().map(share).collect();
        (rule.timeout, rule.idle_timeout) = (Some(self.timeout), self.idle_timeout);

        if let Some(PathRewrite::Regex { replace_regex_match }) = chain.path.as_deref() {
            rules.push(self.substituting(&rule, replace_regex_match, &target.base)?);
        }
        rule.features.push(Feature::from(self.path_change(&target.base)?));
        rules.push(rule);
        Ok(Some(rules))
    }

    fn path_change(&self, base: &str) -> Result<PathChange, String> {
        let full = |path: &str| {
            PathChange::Full(
                Some(format!("{base}{path}"))
                    .filter(|it| !it.is_empty())
                    .unwrap_or("/".into())
                    .into(),
            )
        };
        let rebase = |from: &str, to: &str| PathChange::Rebase {
            from: from.into(),
            to: format!("{base}{to}").into(),
        };
        Ok(match (self.chain.path.as_deref(), &self.upstream_path) {
            (Some(PathRewrite::Prefix { replace_prefix_match: to }), _) if self.path.is_open => {
                require(
                    self.path.is_literal(),
                    || "ReplacePrefixMatch is not supported for a path with both a parameter and '*'",
                )?;
                rebase(&self.fixed_path(), rooted(to, false)?.trim_end_matches('/'))
            }
            (
                Some(
                    PathRewrite::Prefix { replace_prefix_match: path }
                    | PathRewrite::Full { replace_full_path: path },
                ),
                _,
            ) => full(&rooted(path, false)?),
            (_, Some(path)) => full(path),
            _ if self.path.is_root() => full("/"),
            _ => rebase(&self.context, ""),
        })
    }

    /// A rule for those of `rule`'s requests in which the pattern is found. Envoy rewrites a path
    /// once, so the context, the base path and the user's pattern go into one expression.
    fn substituting(&self, rule: &Rule, wanted: &Substitution, base: &str) -> Result<Rule, String> {
        let groups = Regex::parse(&wanted.pattern)?.groups();
        let anchored = wanted.pattern.strip_prefix('^');
        let head = format!(
            "{}({})",
            Regex::escape(&self.context),
            if anchored.is_some() { "" } else { ".*?" }
        );
        let pattern = format!("{head}(?:{})", anchored.unwrap_or(&wanted.pattern));
        let substitution =
            format!("{}\\1{}", base.replace('\\', r"\\"), shifted(&wanted.substitution, groups)?)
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
        // An exact path ranks apart from all patterns, and this has to go before it.
        require(
            first.segments.is_some(),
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

/// A substitution in RE2's form, with each group one further on.
fn shifted(substitution: &str, groups: usize) -> Result<String, String> {
    rooted(substitution, false)?;
    let (mut shifted, mut rest) = (String::new(), substitution);
    while let Some((before, after)) = rest.split_once(['$', '\\']) {
        let braced = after.strip_prefix('{').and_then(|it| it.split_once('}'));
        let (number, tail) = braced.or(after.split_at_checked(1)).unwrap_or_default();
        let number = number.parse::<usize>().ok().filter(|it| (1..=groups.min(8)).contains(it));
        let number = number.ok_or("in a substitution, '$' and '\\' must stand before the number of a group of the pattern, up to 8")?;
        (shifted, rest) = (format!("{shifted}{before}\\{}", number + 1), tail);
    }
    Ok(shifted + rest)
}

/// An operation that is broken answers 500, and with a failed template all do.
pub(super) fn lower(
    builder: &mut Builder<'_, '_, '_>,
    operations: &[Operation],
    failures: &[Refusal],
) -> Lowered {
    let (mut rules, mut works) = (Vec::new(), false);
    for operation in operations {
        let (name, may_guard) = (operation.name(), operation.chain.may_guard());
        let checked =
            require(!reserved::covers(&operation.fixed_path()), || "its path is reserved")
                .and_then(|()| operation.matches());
        let Some(matches) = checked.map_or_else(|cause| builder.fault(&name, cause), Some) else {
            let start = Match {
                method: Some(operation.method),
                is_widened: true,
                ..Match::path(PathMatch::prefix(&operation.fixed_path()))
            };
            let may_guard = may_guard && !reserved::covers(&operation.fixed_path());
            let draft = RuleDraft { may_guard, is_invalid: true, ..RuleDraft::default() };
            rules.push((Rule::answering(name, vec![start], Action::CLOSED), draft));
            continue;
        };
        let own = operation.rules(&matches).unwrap_or_else(|cause| builder.fault(&name, cause));
        let own = own.filter(|_| failures.is_empty());
        works |= own.is_some();
        let own = own.unwrap_or_else(|| vec![Rule::answering(name, matches, Action::CLOSED)]);
        rules.extend(
            own.into_iter().map(|rule| (rule, RuleDraft { may_guard, ..RuleDraft::default() })),
        );
    }
    let dropped =
        if failures.is_empty() { std::mem::take(&mut builder.faults) } else { failures.into() };
    Lowered { drafts: Drafts::http(rules), is_refused: !works && !dropped.is_empty(), dropped }
}
