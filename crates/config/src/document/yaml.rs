//! Parses YAML, including anchors and merge keys.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{Kind, MAX_DEPTH, Node, depth_error};
use crate::error::Diagnostic;

/// Limits alias expansion, which can be exponential in the file size.
const MAX_COPIED_BYTES: usize = 16 << 20;

pub(crate) fn parse(text: &str) -> Result<Node, Diagnostic> {
    let mut reader = Reader { events: Parser::new_from_str(text), anchors: HashMap::new(), copied: 0 };
    let mut root = Node::default();
    while let Some(document) = reader.read_node(0)? {
        match (&root.kind, &document.kind) {
            (_, Kind::Null) => {}
            (Kind::Null, _) => root = document,
            _ => return Err(Diagnostic::new(document.line, "a second YAML document starts here. Keep one.")),
        }
    }
    Ok(root)
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    copied: usize,
}

impl Reader<'_> {
    /// Reads the next value. Returns `None` at the end of its parent.
    fn read_node(&mut self, depth: usize) -> Result<Option<Node>, Diagnostic> {
        while let Some(event) = self.events.next() {
            let (event, span) = event.map_err(|error| {
                Diagnostic::new(error.marker().line(), format!("not valid YAML: {}.", error.info()))
            })?;
            let line = span.start.line();
            if depth > MAX_DEPTH {
                return Err(depth_error(line));
            }
            let (node, anchor) = match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                Event::Scalar { value, style, anchor_id, .. } => {
                    let null = matches!(style, ScalarStyle::Plain { .. })
                        && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                    (
                        Node { line, kind: if null { Kind::Null } else { Kind::Scalar(value.into_owned()) } },
                        anchor_id,
                    )
                }
                Event::SequenceStart { anchor_id, .. } => {
                    (Node { line, kind: Kind::List(self.read_children(depth)?) }, anchor_id)
                }
                Event::MappingStart { anchor_id, .. } => {
                    (build_mapping(line, self.read_children(depth)?)?, anchor_id)
                }
                Event::Alias { anchor_id, .. } => {
                    let node = self.anchors.get(&anchor_id);
                    let node = node
                        .ok_or_else(|| Diagnostic::new(line, "this alias is inside the value it names."))?;
                    (Node { line, ..copy_node(node, depth, &mut self.copied)? }, 0)
                }
                _ => continue,
            };
            if anchor != 0 {
                self.anchors.insert(anchor, copy_node(&node, depth, &mut self.copied)?);
            }
            return Ok(Some(node));
        }
        Ok(None)
    }

    fn read_children(&mut self, depth: usize) -> Result<Vec<Node>, Diagnostic> {
        std::iter::from_fn(|| self.read_node(depth + 1).transpose()).collect()
    }
}

/// Builds an object from alternating keys and values.
fn build_mapping(line: usize, children: Vec<Node>) -> Result<Node, Diagnostic> {
    let (mut pairs, mut merged) = (Vec::new(), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        match (key.kind, value.kind) {
            (Kind::Scalar(name), Kind::List(sources)) if name == "<<" => merged.extend(sources),
            (Kind::Scalar(name), kind) if name == "<<" => merged.push(Node { line: key.line, kind }),
            (Kind::Scalar(name), kind) => pairs.push((name, Node { line: key.line, kind })),
            _ => return Err(Diagnostic::new(key.line, "a key must be text.")),
        }
    }
    let mut given: HashSet<_> = pairs.iter().map(|(key, _)| key.clone()).collect();
    for source in merged {
        let Kind::Map(inherited) = source.kind else {
            return Err(Diagnostic::new(source.line, "<< takes an object."));
        };
        pairs.extend(inherited.into_iter().filter(|(key, _)| given.insert(key.clone())));
    }
    Node::from_pairs(line, pairs)
}

fn copy_node(node: &Node, depth: usize, copied: &mut usize) -> Result<Node, Diagnostic> {
    *copied += size_of::<Node>() + node.text().map_or(0, str::len);
    if *copied > MAX_COPIED_BYTES {
        return Err(Diagnostic::new(node.line, "aliases expand to more than 16 MiB."));
    }
    if depth > MAX_DEPTH {
        return Err(depth_error(node.line));
    }
    let kind = match &node.kind {
        Kind::List(items) => {
            Kind::List(items.iter().map(|item| copy_node(item, depth + 1, copied)).collect::<Result<_, _>>()?)
        }
        Kind::Map(pairs) => {
            *copied += pairs.iter().map(|(key, _)| key.len()).sum::<usize>();
            let pairs =
                pairs.iter().map(|(key, node)| Ok((key.clone(), copy_node(node, depth + 1, copied)?)));
            Kind::Map(pairs.collect::<Result<_, Diagnostic>>()?)
        }
        leaf => leaf.clone(),
    };
    Ok(Node { line: node.line, kind })
}
