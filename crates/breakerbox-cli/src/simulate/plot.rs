//! One run as an SVG picture: the traffic, and below it each breaker's calls, state and limit.

use super::report::Section;
use super::score::RunScore;
use super::table::summary;
use super::timeline::{Mean, Slice, Timeline};
use super::traffic::{CallCounts, seconds};
use crate::text::{count, percent, shortened};

const WIDTH: f64 = 1100.0;
const LEFT: f64 = 70.0;
const PLOT_WIDTH: f64 = 1000.0;
const HEADER: f64 = 84.0;
const PANEL: f64 = 124.0;
const CHART_TOP: f64 = 24.0;
const CHART_HEIGHT: f64 = 70.0;
const STRIP_HEIGHT: f64 = 12.0;
const FOOTER: f64 = 44.0;

/// Slices are merged until they hold about this many calls, or chance would drown the picture.
const CALLS_A_SLICE: u64 = 50;
const FEWEST_SLICES: usize = 100;
const RATE_STEPS: [f64; 8] = [1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0];

/// A label, a colour, and the layer's amount in one bar.
type PlotLayer<T> = (&'static str, &'static str, fn(&T) -> u64);

// From the bottom up. The two kinds of mistake have the strong colours.
const CALLS: [PlotLayer<CallCounts>; 4] = [
    ("good call", "#b9d3e6", |it| it.good_admitted),
    ("failed call", "#c8372d", |it| it.failed_admitted),
    ("good call refused", "#f0a726", |it| it.good_refused),
    ("failing call refused", "#e2e2e2", |it| it.failed_refused),
];
const STATES: [PlotLayer<Slice>; 3] = [
    ("closed", "#cfe8d5", |it| it.closed),
    ("open", "#2b2f3a", |it| it.open),
    ("half-open", "#a583d6", |it| it.half_open),
];

const LIMIT: (&str, &str) = ("limit", "#1b4fa0");
const CAPACITY: (&str, &str) = ("capacity", "#1d7a46");

struct Canvas {
    svg: String,
    /// Nanoseconds from the left edge to the right.
    span: u64,
    /// How many slices make one bar of calls, and the time that they cover.
    merge: usize,
    bar: u64,
    /// The calls a second at the top of each chart.
    top_rate: f64,
    /// The limit at the top of each chart, on the right-hand scale.
    top_limit: f64,
}

/// Draws a section of one run, whose rows have timelines.
pub(super) fn render(section: &Section) -> String {
    let timelines = Vec::from_iter(section.rows.iter().flat_map(|row| &row.timeline));
    let (first, calls) = (timelines[0], section.rows[0].score.counts.all().max(1));
    let wanted = (CALLS_A_SLICE * first.slices.len() as u64).div_ceil(calls) as usize;
    let merge = wanted.min(first.slices.len() / FEWEST_SLICES).max(1);
    let bar = first.width * merge as u64;
    let bars = first.merged(merge);
    let traffic = Vec::from_iter(bars.iter().map(|bar| unguarded(bar.counts, section)));
    let busiest = traffic.iter().map(CallCounts::all).fold(1, u64::max);
    let slices = timelines.iter().flat_map(|timeline| &timeline.slices);
    let highest_limit = slices.filter_map(|it| it.limit.get()).reduce(f64::max);
    let mut canvas = Canvas {
        svg: String::new(),
        span: first.end.max(first.width),
        merge,
        bar,
        top_rate: round_up(busiest as f64 / seconds(bar), &RATE_STEPS),
        top_limit: round_up(highest_limit.unwrap_or(1.0), &[1.0, 2.0, 4.0, 6.0, 8.0]),
    };

    let bottom = HEADER + PANEL * (timelines.len() + 1) as f64;
    let lines = [
        highest_limit.map(|_| LIMIT),
        section.has_workers().then_some(CAPACITY),
    ];
    canvas.legend(lines.into_iter().flatten());
    canvas.time_axis(bottom);
    canvas.heading(HEADER, "traffic", &summary(section));
    canvas.calls(HEADER, &traffic);
    canvas.line(HEADER, CAPACITY, first, canvas.top_rate, |slice| {
        slice.capacity
    });
    for (index, (row, timeline)) in section.rows.iter().zip(timelines).enumerate() {
        canvas.breaker(HEADER + PANEL * (index + 1) as f64, section, row, timeline);
    }
    let (title, height) = (escaped(&section.name), bottom + FOOTER);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" font-size="12" fill="#222">
<title>{title}: calls, and the state of each breaker, over time</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="{LEFT}" y="32" font-size="18" font-weight="bold">{title}</text>
{}</svg>
"##,
        canvas.svg
    )
}

impl Canvas {
    fn x(&self, at: u64) -> f64 {
        LEFT + PLOT_WIDTH * at.min(self.span) as f64 / self.span as f64
    }

    fn text(&mut self, x: f64, y: f64, anchor: &str, markup: &str) {
        self.svg +=
            &format!("<text x=\"{x:.1}\" y=\"{y}\" text-anchor=\"{anchor}\">{markup}</text>\n");
    }

    fn legend(&mut self, lines: impl Iterator<Item = (&'static str, &'static str)>) {
        let counts = CALLS.iter().map(|&(label, colour, _)| (label, colour));
        let states = STATES.iter().map(|&(label, colour, _)| (label, colour));
        self.keys(LEFT, counts.chain(lines));
        self.keys(LEFT + PLOT_WIDTH - 255.0, states);
    }

    fn keys(&mut self, mut x: f64, keys: impl Iterator<Item = (&'static str, &'static str)>) {
        for (label, colour) in keys {
            self.svg += &format!(
                "<rect x=\"{x}\" y=\"52\" width=\"12\" height=\"12\" fill=\"{colour}\"/>\n"
            );
            self.text(x + 17.0, 62.0, "start", label);
            x += 44.0 + 6.5 * label.len() as f64;
        }
    }

    fn time_axis(&mut self, bottom: f64) {
        let span = seconds(self.span);
        let (unit, length) = match span {
            ..2.0 => ("milliseconds", 0.001),
            ..600.0 => ("seconds", 1.0),
            ..36_000.0 => ("minutes", 60.0),
            ..864_000.0 => ("hours", 3_600.0),
            _ => ("days", 86_400.0),
        };
        let span = span / length;
        let step = round_up(span / 12.0, &[1.0, 2.0, 5.0]);
        for tick in (0..=(span / step) as u32).map(|index| f64::from(index) * step) {
            let x = LEFT + PLOT_WIDTH * tick / span;
            self.svg += &format!("<path d=\"M{x:.1} {bottom}v-7\" stroke=\"#888\"/>\n");
            self.text(x, bottom + 14.0, "middle", &count(tick));
        }
        self.svg += &format!(
            "<path d=\"M{LEFT} {}h{PLOT_WIDTH}\" stroke=\"#888\"/>\n",
            bottom - 7.0
        );
        self.text(LEFT + PLOT_WIDTH / 2.0, bottom + 32.0, "middle", unit);
    }

    fn heading(&mut self, top: f64, name: &str, figures: &str) {
        let name = format!(
            "<tspan font-weight=\"bold\" font-size=\"14\">{}</tspan>",
            escaped(name)
        );
        self.text(LEFT, top + 16.0, "start", &name);
        self.text(LEFT + PLOT_WIDTH, top + 16.0, "end", figures);
    }

    fn breaker(&mut self, top: f64, section: &Section, row: &RunScore, timeline: &Timeline) {
        let failed = count(row.score.counts.failed_admitted as f64);
        let refused = count(row.score.counts.good_refused as f64);
        let regret = (section.knows_truth).then(|| format!(", regret {:.2} s", row.score.regret));
        let regret = regret.unwrap_or_default();
        let figures = match &row.load {
            Some(load) => format!("goodput {}", percent(load.goodput())),
            None => format!("{failed} failed let through, {refused} good refused{regret}"),
        };
        self.heading(top, &row.name, &figures);
        let bars = timeline.merged(self.merge);
        self.calls(top, &Vec::from_iter(bars.iter().map(|bar| bar.counts)));
        if self.line(top, LIMIT, timeline, self.top_limit, |slice| slice.limit) {
            let (colour, highest) = (LIMIT.1, count(self.top_limit));
            let scale = format!("<tspan fill=\"{colour}\">{highest}</tspan>");
            let (x, y) = (LEFT + PLOT_WIDTH + 3.0, top + CHART_TOP + 4.0);
            self.text(x, y, "start", &scale);
        }

        let base = top + CHART_TOP + CHART_HEIGHT + 3.0 + STRIP_HEIGHT;
        self.text(LEFT - 6.0, base - 2.0, "end", "state");
        self.stack(&STATES, &timeline.slices, timeline.width, base, |slice| {
            STRIP_HEIGHT / (slice.closed + slice.open + slice.half_open).max(1) as f64
        });
    }

    fn calls(&mut self, top: f64, bars: &[CallCounts]) {
        let (top, base) = (top + CHART_TOP, top + CHART_TOP + CHART_HEIGHT);
        self.svg += &format!(
            "<path d=\"M{LEFT} {top}h{PLOT_WIDTH}M{LEFT} {base}h{PLOT_WIDTH}\" stroke=\"#ddd\"/>\n"
        );
        let rate = match self.top_rate {
            ..1.0 => format!("{}/h", count(self.top_rate * 3_600.0)),
            _ => format!("{}/s", count(self.top_rate)),
        };
        self.text(LEFT - 6.0, top + 4.0, "end", &rate);
        self.text(LEFT - 6.0, base, "end", "0");
        let height_of_a_call = CHART_HEIGHT / (self.top_rate * seconds(self.bar));
        self.stack(&CALLS, bars, self.bar, base, |_| height_of_a_call);
    }

    /// Draws a figure over a chart where it has a value up to `highest`. Returns whether it has any.
    fn line(
        &mut self,
        top: f64,
        (label, colour): (&str, &str),
        timeline: &Timeline,
        highest: f64,
        figure: fn(&Slice) -> Mean,
    ) -> bool {
        let (mut path, mut is_drawing) = (String::new(), false);
        for (bar, index) in timeline.merged(self.merge).iter().zip(0..) {
            let value = figure(bar).get().filter(|value| *value <= highest);
            if let Some(value) = value {
                let y = top + CHART_TOP + CHART_HEIGHT * (1.0 - value / highest);
                path += &match is_drawing {
                    true => format!("V{y:.1}"),
                    false => format!("M{:.1} {y:.1}", self.x(index * self.bar)),
                };
                path += &format!("H{:.1}", self.x((index + 1) * self.bar));
            }
            is_drawing = value.is_some();
        }
        if !path.is_empty() {
            self.svg += &format!(
                "<path d=\"{path}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"1.5\"><title>{label}</title></path>\n"
            );
        }
        !path.is_empty()
    }

    /// Stacks `layers` on `base`. The tallest outline goes first, so that no seams show.
    fn stack<T>(
        &mut self,
        layers: &[PlotLayer<T>],
        bars: &[T],
        width: u64,
        base: f64,
        scale: impl Fn(&T) -> f64,
    ) {
        for (index, (label, colour, amount)) in layers.iter().enumerate().rev() {
            if bars.iter().all(|bar| amount(bar) == 0) {
                continue;
            }
            let mut path = format!("M{LEFT} {base}");
            let mut level = base;
            for (bar, start) in bars.iter().zip((0..).map(|index| index * width)) {
                let amount: u64 = layers[..=index].iter().map(|(_, _, of)| of(bar)).sum();
                let y = ((base - amount as f64 * scale(bar)) * 10.0).round() / 10.0;
                if y != std::mem::replace(&mut level, y) {
                    path += &format!("H{:.1}V{y}", self.x(start));
                }
            }
            self.svg += &format!(
                "<path d=\"{path}H{}V{base}z\" fill=\"{colour}\" shape-rendering=\"crispEdges\"><title>{label}</title></path>\n",
                LEFT + PLOT_WIDTH,
            );
        }
    }
}

/// The same calls with no breaker in their way. Under load, which of them fail depends on the policy.
fn unguarded(counts: CallCounts, section: &Section) -> CallCounts {
    let failed = match section.has_workers() {
        true => 0,
        false => counts.failed(),
    };
    CallCounts {
        good_admitted: counts.good() + counts.failed() - failed,
        failed_admitted: failed,
        ..CallCounts::default()
    }
}

/// The least number not below `value` that is one of `leads` times a power of ten.
fn round_up(value: f64, leads: &[f64]) -> f64 {
    let power = 10f64.powf(value.log10().floor());
    let lead = leads.iter().find(|lead| *lead * power >= value);
    lead.unwrap_or(&10.0) * power
}

fn escaped(text: &str) -> String {
    shortened(text, 60)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
