//! Renders the status [`Page`] as HTML. `maud` escapes every value. On a refresh, `page.js`
//! replaces the elements that have the `data-live` attribute.

use maud::{DOCTYPE, Markup, html};

use super::{DEFAULT_ROWS, MAX_ROWS, Page};
use crate::inspect::{
    pb,
    topology::{Health, Node},
};

/// The tree shows at most this many nodes, times the number of rows that the user selected.
const NODES_PER_ROW: usize = 24;

pub(super) fn page(page: &Page) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Chancery" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="page.css";
                script type="module" src="page.js" {}
            }
            body {
                header {
                    h1 { "Chancery" }
                    span #state data-live {
                        @if page.is_serving { (badge(Health::Good, "Serving")) }
                        @else { (badge(Health::Bad, "Nothing is served until every source can be read")) }
                    }
                    span #connection role="status" {}
                    a href="metrics" { "Metrics" }
                }
                form #form {
                    section #problems data-live { (problems(page)) }
                    section {
                        h2 { "Where does a request go?" }
                        .controls {
                            input name="method" value=(page.form.method) placeholder="GET" aria-label="Method" size="7";
                            input .wide name="url" value=(page.form.url) placeholder="https://shop.example.com/cart" aria-label="URL";
                            textarea name="headers" rows="1" placeholder="Header: value" aria-label="Headers, one to a line" { (page.form.headers) }
                            button { "Explain" }
                        }
                        #explanation data-live {
                            @match &page.explanation {
                                Some(Ok(it)) => (explanation(it)),
                                Some(Err(why)) => p .bad { (why) },
                                None => {},
                            }
                        }
                    }
                    section {
                        .controls {
                            h2 .wide { "Gateways, listeners, routes and backends" }
                            input type="search" name="filter" value=(page.form.filter) placeholder="Name, host or state" aria-label="Filter";
                            select name="rows" aria-label="Rows of each list" {
                                @for rows in [DEFAULT_ROWS, 100, MAX_ROWS] {
                                    option value=(rows) selected[rows == page.rows] { (rows) " rows" }
                                }
                            }
                        }
                        #picture data-live {
                            @if page.gateways.is_empty() { p .quiet { "No Gateways to show." } }
                            (tree(&page.gateways, page.rows, &mut (page.rows * NODES_PER_ROW)))
                        }
                    }
                    section #proxies data-live { (proxies(page)) }
                }
            }
        }
    }
}

fn class(health: Health) -> &'static str {
    match health {
        Health::Bad => "bad",
        Health::Pending => "pending",
        Health::Good => "good",
    }
}

fn badge(health: Health, text: &str) -> Markup {
    html! { span .badge .(class(health)) { (text) } }
}

fn more(all: usize, shown: usize) -> Markup {
    html! { @if all > shown { p .quiet .more { "and " (all - shown) " more" } } }
}

fn problems(page: &Page) -> Markup {
    html! {
        h2 { "Problems (" (page.problems.len()) ")" }
        @if page.problems.is_empty() { p .quiet { "No errors or warnings." } }
        table {
            @for it in page.problems.iter().take(page.rows) {
                tr {
                    td .narrow { (badge(if it.stage == "error" { Health::Bad } else { Health::Pending }, &it.stage)) }
                    td { (origin(it)) }
                    td { (it.text) }
                }
            }
        }
        (more(page.problems.len(), page.rows))
    }
}

fn origin(step: &pb::Step) -> Markup {
    html! { strong { (step.object) } " " span .quiet { (step.source) } }
}

fn explanation(it: &pb::Explanation) -> Markup {
    html! {
        p .summary { (it.summary) }
        table {
            @for (step, is_new) in it.steps_by_object() {
                tr { th .narrow { (step.stage) } td { (step.text) } td { @if is_new { (origin(step)) } } }
            }
            @for miss in &it.near_misses {
                tr .miss { th .narrow { "near miss" } td { (miss.text) } td { (origin(miss)) } }
            }
        }
    }
}

/// Renders nodes as nested lists of at most `rows` items each. `budget` is how many more nodes may
/// be drawn in total, but the first node of each list is always drawn.
fn tree(nodes: &[Node], rows: usize, budget: &mut usize) -> Markup {
    let mut shown = Vec::new();
    for node in nodes.iter().take(rows) {
        if *budget == 0 && !shown.is_empty() {
            break;
        }
        *budget = budget.saturating_sub(1);
        shown.push((node, tree(&node.children, rows, budget)));
    }
    html! {
        @if !nodes.is_empty() {
            ul {
                @for (node, children) in &shown {
                    li {
                        .node .(class(node.health)) {
                            span .quiet { (node.kind) }
                            (badge(node.health, &node.state))
                            strong { (node.name) }
                            @if !node.detail.is_empty() { span .detail { (node.detail) } }
                        }
                        (children)
                    }
                }
                @if nodes.len() > shown.len() { li { (more(nodes.len(), shown.len())) } }
            }
        }
    }
}

fn proxies(page: &Page) -> Markup {
    let health = |state: &str| match state {
        "in sync" => Health::Good,
        "behind" => Health::Pending,
        _ => Health::Bad,
    };
    html! {
        h2 { "Proxies (" (page.proxies.len()) ")" }
        @if page.proxies.is_empty() { p .quiet { "No proxy is connected." } }
        @else {
            table {
                tr { th { "Fleet" } th { "Proxy" } th { "Version" } th { "State" } th { "Last NACK" } }
                @for it in page.proxies.iter().take(page.rows) {
                    tr {
                        td { (it.fleet) }
                        td { (it.node_id) }
                        td { (it.version) }
                        td { (badge(health(&it.state), &it.state)) }
                        td { span .quiet { (it.last_nack_time) } " " (it.last_nack) }
                    }
                }
            }
        }
        (more(page.proxies.len(), page.rows))
    }
}
