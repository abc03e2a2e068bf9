//! [`Results`] saves the measurements of all runs in `results.json`, so that controllers can be
//! measured one after another. It prints them as Markdown tables and draws an SVG chart.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    fs,
    path::PathBuf,
};

use anyhow::Result;

/// The measured values of one run, by name.
pub type Measurements = BTreeMap<String, f64>;
/// The measurements of one controller, by number of routes.
type Series = BTreeMap<usize, Measurements>;

const PANELS: [&str; 4] = [
    "new route, median ms",
    "endpoint change, median ms",
    "new route, controller CPU ms",
    "memory, controller MiB",
];
const COLOURS: [&str; 6] = ["#0072b2", "#009e73", "#e69f00", "#d55e00", "#cc79a7", "#555555"];

pub fn label(name: &str, scopes: u16) -> String {
    if scopes == 0 { name.into() } else { format!("{name}, {scopes} scopes") }
}

pub struct Results {
    pub folder: PathBuf,
    all: BTreeMap<String, Series>,
}

impl Results {
    pub fn open(folder: PathBuf) -> Result<Self> {
        fs::create_dir_all(&folder)?;
        let text = fs::read_to_string(folder.join("results.json")).unwrap_or("{}".into());
        Ok(Self { all: serde_json::from_str(&text)?, folder })
    }

    pub fn add(&mut self, label: &str, routes: usize, measurements: Measurements) -> Result<()> {
        measurements.iter().for_each(|(name, value)| eprintln!("    {name}: {}", rounded(*value)));
        self.all.entry(label.into()).or_default().insert(routes, measurements);
        Ok(fs::write(self.folder.join("results.json"), serde_json::to_string_pretty(&self.all)?)?)
    }

    pub fn print_and_chart(&self) -> Result<()> {
        for (label, series) in &self.all {
            let sizes: String = series.keys().map(|it| format!(" {it} |")).collect();
            println!("\n| {label} |{sizes}\n|---|{}", "---|".repeat(series.len()));
            for name in BTreeSet::from_iter(series.values().flat_map(BTreeMap::keys)) {
                let cells = series.values().map(|it| {
                    it.get(name).map_or(" |".into(), |it| format!(" {} |", rounded(*it)))
                });
                println!("| {name} |{}", String::from_iter(cells));
            }
        }
        let file = self.folder.join("performance.svg");
        fs::write(&file, self.chart()?)?;
        eprintln!("\nThe chart is {}", file.display());
        Ok(())
    }

    /// Draws the cluster runs, or the file runs if there are none. Both axes are logarithmic.
    fn chart(&self) -> Result<String> {
        let mut shown: Vec<_> = self
            .all
            .iter()
            .filter(|(_, it)| it.values().any(|it| it.contains_key(PANELS[0])))
            .collect();
        if shown.iter().any(|(label, _)| !label.contains("from files")) {
            shown.retain(|(label, _)| !label.contains("from files"));
        }
        let mut svg = String::from(concat!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 960 300" font-family="sans-serif" font-size="12">"#,
            "\n<rect width=\"960\" height=\"300\" fill=\"white\"/>\n",
        ));
        for (at, ((label, _), colour)) in shown.iter().zip(COLOURS.iter().cycle()).enumerate() {
            let label = label.replace('&', "&amp;").replace('<', "&lt;");
            writeln!(
                svg,
                r#"<text x="{}" y="288" fill="{colour}" font-weight="bold">● {label}</text>"#,
                50 + at * 220
            )?;
        }
        for (at, name) in PANELS.into_iter().enumerate() {
            let points = |series: &Series| {
                series
                    .iter()
                    .filter_map(|(size, it)| Some((*size as f64, *it.get(name)?)))
                    .collect()
            };
            panel(
                &mut svg,
                at as f64 * 240.0,
                name,
                &Vec::from_iter(shown.iter().map(|(_, it)| points(it))),
            )?;
        }
        Ok(svg + "</svg>\n")
    }
}

fn panel(svg: &mut String, left: f64, title: &str, lines: &[Vec<(f64, f64)>]) -> std::fmt::Result {
    let span = |pick: fn(&(f64, f64)) -> f64| {
        let logs = lines.iter().flatten().map(|it| pick(it).log10());
        logs.fold((9.0_f64, -9.0_f64), |(low, high), it| (low.min(it), high.max(it)))
    };
    let ((first, last), (low, high)) = (span(|it| it.0), span(|it| it.1));
    let (low, high) = (low.floor(), high.floor() + 1.0);
    let x = |size: f64| left + 58.0 + (size.log10() - first) / (last - first).max(0.1) * 160.0;
    let y = |value: f64| 230.0 - (value.log10() - low) / (high - low) * 190.0;
    writeln!(
        svg,
        r#"<text x="{}" y="22" font-weight="bold" text-anchor="middle">{title}</text>"#,
        left + 135.0
    )?;
    for value in (low as i32..=high as i32).map(|power| 10_f64.powi(power)) {
        let (from, at) = (left + 50.0, y(value));
        writeln!(
            svg,
            r#"<path d="M{from} {at:.1}h176" stroke="gainsboro"/><text x="{}" y="{:.1}" text-anchor="end">{value}</text>"#,
            from - 4.0,
            at + 4.0
        )?;
    }
    for size in BTreeSet::from_iter(lines.iter().flatten().map(|it| it.0 as usize)) {
        writeln!(
            svg,
            r#"<text x="{:.1}" y="246" text-anchor="middle">{size}</text>"#,
            x(size as f64)
        )?;
    }
    writeln!(
        svg,
        r#"<text x="{}" y="262" text-anchor="middle" fill="gray">routes</text>"#,
        left + 135.0
    )?;
    for (line, colour) in lines.iter().zip(COLOURS.iter().cycle()) {
        let points: String =
            line.iter().map(|&(size, value)| format!("{:.1},{:.1} ", x(size), y(value))).collect();
        writeln!(
            svg,
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#
        )?;
        for &(size, value) in line {
            writeln!(
                svg,
                r#"<circle cx="{:.1}" cy="{:.1}" r="3" fill="{colour}"/>"#,
                x(size),
                y(value)
            )?;
        }
    }
    Ok(())
}

fn rounded(value: f64) -> String {
    format!("{value:.*}", if value < 1.0 { 2 } else { usize::from(value < 100.0) })
}
