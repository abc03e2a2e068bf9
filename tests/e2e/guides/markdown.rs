//! Turns a guide's fenced blocks into steps, and compares answers.

use regex::Regex;

pub enum Step {
    Write { path: String, content: String },
    Edit { path: String, old: String, new: String },
    Run { command: String, answer: String },
}

/// The steps of a guide, each with the number of its first line.
pub fn parse(text: &str) -> Result<Vec<(usize, Step)>, String> {
    let (mut lines, mut steps) = ((1..).zip(text.lines()), Vec::new());
    while let Some((number, line)) = lines.next() {
        if !line.contains("```") && !line.contains("~~~") {
            continue;
        }
        let fail = |why: &str| format!("the block at line {number} {why}");
        let mut body = Vec::new();
        loop {
            match lines.next().ok_or_else(|| fail("has no end"))? {
                (_, "```") => break,
                (_, line) => body.push(line),
            }
        }
        let block = match line.strip_prefix("```") {
            Some("console") => commands(&body),
            Some("diff") => edit(&body).map(|step| vec![(0, step)]),
            Some("yaml" | "python" | "sh") => file(&body).map(|step| vec![(0, step)]),
            _ => Err("is of an unknown kind"),
        };
        let block = block.map_err(fail)?;
        steps.extend(block.into_iter().map(|(index, step)| (number + 1 + index, step)));
    }
    if steps.is_empty() { Err("it has nothing to follow".into()) } else { Ok(steps) }
}

fn path(body: &[&str]) -> Result<String, &'static str> {
    let path = body.first().and_then(|line| line.strip_prefix("# "));
    let path = path.filter(|it| !it.contains(' ') && !it.contains("..") && !it.starts_with('/'));
    path.map(String::from).ok_or("must start with `# PATH`, within the reader's folder")
}

/// The first line stays in the file, as it does for a reader who copies the block.
fn file(body: &[&str]) -> Result<Step, &'static str> {
    Ok(Step::Write { path: path(body)?, content: body.join("\n") + "\n" })
}

fn edit(body: &[&str]) -> Result<Step, &'static str> {
    let path = path(body)?;
    if !body[1..].iter().all(|line| line.starts_with(['-', '+', ' '])) {
        return Err("has a line that does not start with `-`, `+` or a space");
    }
    let without = |sign: char| -> String {
        let kept = body[1..].iter().filter(|line| !line.starts_with(sign));
        kept.map(|line| format!("{}\n", &line[1..])).collect()
    };
    Ok(Step::Edit { path, old: without('+'), new: without('-') })
}

fn commands(body: &[&str]) -> Result<Vec<(usize, Step)>, &'static str> {
    let mut steps = Vec::new();
    for (index, line) in body.iter().enumerate() {
        match (line.strip_prefix("$ "), steps.last_mut()) {
            (Some(command), _) => {
                steps.push((index, Step::Run { command: command.into(), answer: String::new() }));
            }
            (None, Some((_, Step::Run { command, .. }))) if command.ends_with('\\') => {
                command.pop();
                command.push_str(line);
            }
            (None, Some((_, Step::Run { answer, .. }))) => answer.extend([*line, "\n"]),
            (None, _) => return Err("must start with `$ `"),
        }
    }
    Ok(steps)
}

/// What a guide shows as the output of a command.
pub struct Answer {
    pattern: Regex,
    has_text: bool,
}

impl Answer {
    pub fn new(shown: &str) -> Self {
        let shown = normalize(shown);
        let lines = shown.lines().map(|line| match line {
            "..." => r"(.*\n)*".into(),
            _ => regex::escape(line).replace(r"\.\.\.", ".*") + r"\n",
        });
        Self {
            pattern: Regex::new(&format!("^{}$", lines.collect::<String>())).unwrap(),
            has_text: shown.lines().any(|line| line != "..."),
        }
    }

    pub fn has_text(&self) -> bool {
        self.has_text
    }

    pub fn matches(&self, output: &str) -> bool {
        self.pattern.is_match(&normalize(output))
    }
}

/// Drops empty lines and the padding of columns, whose width changes with the ports.
fn normalize(text: &str) -> String {
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.filter(|line| !line.is_empty()).map(|line| line + "\n").collect()
}

#[test]
fn an_answer_matches_all_of_the_output_and_only_dots_are_wildcards() {
    let answer = Answer::new("HTTP/1.1  200 ...\n...\nhello\n");
    assert!(answer.matches("HTTP/1.1 200 OK\r\ndate: today\r\n\r\nhello"));
    for other in ["HTTP/1x1 200 OK\nhello", "HTTP/1.1 200 OK\nhello\nmore", "hello", ""] {
        assert!(!answer.matches(other), "{other}");
    }
    assert!(Answer::new("").matches("") && !Answer::new("").matches("warning"));
}

#[test]
fn a_block_that_is_not_understood_is_an_error() {
    for block in [
        "```\n$ true\n```",
        "```bash\ntrue\n```",
        "  ```console\n  $ true\n  ```",
        "```console\ntrue\n```",
        "```console\n$ true",
        "```yaml\nkind: Gateway\n```",
        "```diff\n# a.yaml\nkind: Gateway\n```",
    ] {
        assert!(parse(&format!("```console\n$ true\n```\n{block}")).is_err(), "{block}");
    }
}
