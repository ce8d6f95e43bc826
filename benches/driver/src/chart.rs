//! The bar chart, as SVG.

use crate::contenders::Contender;
use crate::samples::{Samples, rounded};
use crate::{LARGE, SMALL};

const PANELS: [(&str, &str); 4] =
    [("seconds", "Seconds to converge"), ("writes", "Writes"), ("cpu", "CPU seconds"), ("memory", "Peak MiB")];
const BAR: f64 = 130.0;

pub fn draw(samples: &Samples) -> String {
    let mut svg = String::from(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 344" font-family="sans-serif" font-size="13"><rect width="900" height="344" fill="white"/>"#,
    );
    let text =
        |x: f64, y: f64, style: &str, words: &str| format!("\n<text x=\"{x:.0}\" y=\"{y:.0}\"{style}>{words}</text>");
    for (top, parents) in [(24.0, SMALL), (202.0, LARGE)] {
        svg += &text(10.0, top, r#" font-weight="bold""#, &format!("{parents} Bundles"));
        let spread =
            |contender: Contender, measure| samples.spread(&format!("{} {parents} {measure}", contender.name()));
        let measured =
            Vec::from_iter(Contender::ALL.into_iter().filter(|contender| !spread(*contender, "seconds")[1].is_nan()));
        for (column, (measure, title)) in (0..).zip(PANELS) {
            let left = 140.0 + 190.0 * f64::from(column);
            let scale = BAR / measured.iter().map(|contender| spread(*contender, measure)[2]).fold(0.0, f64::max);
            svg += &text(left, top, r#" font-weight="bold""#, title);
            for (row, contender) in (0..).zip(&measured) {
                let (y, [least, median, greatest]) = (top + 10.0 + 22.0 * f64::from(row), spread(*contender, measure));
                let colour = if *contender == Contender::Trimtab { "#0b6bcb" } else { "#b4bcc6" };
                svg += &format!(
                    "\n<rect x=\"{left}\" y=\"{y}\" width=\"{:.1}\" height=\"16\" fill=\"{colour}\"/>",
                    median * scale
                );
                svg += &format!(
                    "<path d=\"M{:.1} {}H{:.1}\" stroke=\"black\"/>",
                    left + least * scale,
                    y + 8.0,
                    left + greatest * scale
                );
                svg += &text(left + greatest * scale + 5.0, y + 13.0, "", &rounded(median));
                svg.extend((column == 0).then(|| text(10.0, y + 13.0, "", contender.name())));
            }
        }
    }
    svg + "\n</svg>\n"
}
