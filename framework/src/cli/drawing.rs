//! Draws a directed acyclic graph as DOT, or as SVG in layers from top to bottom.

use std::fmt::Write;

use super::layout::{Layout, Slot};

pub(super) struct Node {
    pub title: String,
    pub detail: String,
    pub fill: &'static str,
    pub dashed: bool,
}

pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    pub label: String,
    pub dashed: bool,
}

pub(super) struct Drawing {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

const HEIGHT: f64 = 40.0;
const ROW: f64 = 88.0;
const GAP: f64 = 20.0;
/// The advance of a 12-pixel monospaced font, with a little to spare.
const LETTER: f64 = 7.4;

impl Drawing {
    pub fn dot(&self) -> String {
        let escape =
            |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        let mut text = "digraph plan {\n  node [shape=box, fontname=monospace];\n".to_owned();
        let name = |node: usize| format!("n{node}");
        for (index, Node { title, detail, fill, dashed }) in self.nodes.iter().enumerate() {
            let style = if *dashed { "filled,dashed" } else { "filled" };
            let (name, title, detail) = (name(index), escape(title), escape(detail));
            _ = writeln!(
                text,
                "  {name} [label=\"{title}\\n{detail}\", style=\"{style}\", fillcolor=\"{fill}\"];"
            );
        }
        for Edge { from, to, label, dashed } in &self.edges {
            let style = if *dashed { ", style=dashed" } else { "" };
            _ = writeln!(
                text,
                "  {} -> {} [tooltip=\"{}\"{style}];",
                name(*from),
                name(*to),
                escape(label)
            );
        }
        text + "}\n"
    }

    pub fn svg(&self) -> String {
        let escape =
            |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let dashes = |dashed| if dashed { r#" stroke-dasharray="5 3""# } else { "" };
        let Layout { slots, routes } = self.layout();
        let top = |slot: &Slot| GAP + slot.layer as f64 * ROW;
        let width = slots.iter().map(|slot| slot.x + slot.width / 2.0).fold(0.0, f64::max) + GAP;
        let height = slots.iter().map(top).fold(0.0, f64::max) + HEIGHT + GAP;
        let mut text = format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}" font-family="monospace" font-size="12" text-anchor="middle">
<defs><marker id="head" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="7" markerHeight="7" orient="auto"><path d="M0 0L8 4L0 8z" fill="#555"/></marker></defs>
<rect width="100%" height="100%" fill="white"/>
"##
        );
        for (edge, route) in self.edges.iter().zip(routes) {
            let mut path =
                format!("M{:.0} {:.0}", slots[edge.from].x, top(&slots[edge.from]) + HEIGHT);
            for pair in route.windows(2) {
                let (from, to) = (&slots[pair[0]], &slots[pair[1]]);
                // Arrows from different sides end apart, so that their heads can be told from each other.
                let x = to.x + ((from.x - to.x) / 8.0).clamp(-to.width / 3.0, to.width / 3.0);
                let middle = (top(from) + HEIGHT + top(to)) / 2.0;
                _ = write!(
                    path,
                    "C{:.0} {middle:.0} {x:.0} {middle:.0} {x:.0} {:.0}",
                    from.x,
                    top(to)
                );
                if pair[1] != edge.to {
                    _ = write!(path, "v{HEIGHT}");
                }
            }
            let (dashes, label) = (dashes(edge.dashed), escape(&edge.label));
            _ = writeln!(
                text,
                r##"<path d="{path}" fill="none" stroke="#555"{dashes} marker-end="url(#head)"><title>{label}</title></path>"##
            );
        }
        for (node, slot) in self.nodes.iter().zip(&slots) {
            let (title, detail, dashes) =
                (escape(&node.title), escape(&node.detail), dashes(node.dashed));
            let (x, y, width, fill) = (slot.x, top(slot), slot.width, node.fill);
            _ = writeln!(
                text,
                r##"<g transform="translate({x:.0} {y:.0})"><rect x="{:.0}" width="{width:.0}" height="{HEIGHT}" rx="5" fill="{fill}" stroke="#333"{dashes}/><text y="17" font-weight="bold">{title}</text><text y="32">{detail}</text></g>"##,
                -width / 2.0
            );
        }
        text + "</svg>\n"
    }

    fn layout(&self) -> Layout {
        let letters = |node: &Node| node.title.chars().count().max(node.detail.chars().count());
        let widths = self.nodes.iter().map(|node| letters(node) as f64 * LETTER + GAP);
        let edges: Vec<_> = self.edges.iter().map(|edge| (edge.from, edge.to)).collect();
        Layout::new(widths.collect(), &edges, GAP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_do_not_overlap_and_labels_stay_text() {
        let title = "<a href=\"x\">&\\";
        let node =
            |_| Node { title: title.into(), detail: "T".into(), fill: "white", dashed: false };
        let edge = |(from, to)| Edge { from, to, label: title.into(), dashed: false };
        let edges = [(3, 1), (3, 2), (1, 0), (2, 0), (3, 0)].map(edge).into();
        let drawing = Drawing { nodes: (0..4).map(node).collect(), edges };
        let Layout { slots, routes } = drawing.layout();
        assert_eq!(slots.iter().map(|slot| slot.layer).collect::<Vec<_>>(), [2, 1, 1, 0, 1]);
        assert_eq!(routes[4], [3, 4, 0]);
        assert!((slots[1].x - slots[2].x).abs() > slots[1].width);
        let svg = drawing.svg();
        let page = roxmltree::Document::parse(&svg).unwrap();
        assert_eq!(
            page.descendants().filter(|node| node.is_text() && node.text() == Some(title)).count(),
            9
        );
        assert!(drawing.dot().contains(r#"label="<a href=\"x\">&amp;\\\nT""#));
    }
}
