//! The regular expressions of JSON Schema, in the subset that its specification recommends, and a little more.
//!
//! A regex crate would be this crate's largest dependency. Matching follows every position at once, so it never
//! backtracks.

use std::collections::BTreeSet;
use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;

const MAX_GROUP_DEPTH: usize = 32;

/// Whether `pattern` matches anywhere in `text`, or `None` if it has syntax that is not known here.
pub(super) fn is_found(pattern: &str, text: &str) -> Option<bool> {
    let mut parser = Parser(pattern.chars().peekable());
    let node = parser.choice(0)?;
    let text: Vec<char> = text.chars().collect();
    let is_whole = parser.0.next().is_none();
    is_whole.then(|| !node.ends(&text, (0..=text.len()).collect()).is_empty())
}

type Ranges = Vec<RangeInclusive<char>>;
type Positions = BTreeSet<usize>;

enum Node {
    Class { ranges: Ranges, is_negated: bool },
    Start,
    End,
    Choice(Vec<Vec<Node>>),
    Ahead { node: Box<Node>, is_negated: bool },
    Repeat(Box<Node>, RangeInclusive<usize>),
}

impl Node {
    /// Where a match can end that begins at one of `starts`.
    fn ends(&self, text: &[char], mut starts: Positions) -> Positions {
        match self {
            Self::Class { ranges, is_negated } => {
                let fits = |c: &char| ranges.iter().any(|range| range.contains(c)) != *is_negated;
                let fitting = starts
                    .into_iter()
                    .filter(|&at| text.get(at).is_some_and(fits));
                fitting.map(|at| at + 1).collect()
            }
            Self::Start => starts.take(&0).into_iter().collect(),
            Self::End => starts.take(&text.len()).into_iter().collect(),
            Self::Choice(choices) => {
                let follow = |nodes: &Vec<Node>| {
                    nodes
                        .iter()
                        .fold(starts.clone(), |at, node| node.ends(text, at))
                };
                choices.iter().flat_map(follow).collect()
            }
            Self::Ahead { node, is_negated } => {
                starts.retain(|&at| node.ends(text, [at].into()).is_empty() == *is_negated);
                starts
            }
            Self::Repeat(node, times) => {
                let mut reached = Positions::new();
                for count in 0..=*times.end() {
                    if count >= *times.start() {
                        starts.retain(|&at| reached.insert(at));
                    }
                    if starts.is_empty() {
                        break;
                    }
                    starts = node.ends(text, starts);
                }
                reached
            }
        }
    }
}

struct Parser<'a>(Peekable<Chars<'a>>);

impl Parser<'_> {
    fn takes(&mut self, wanted: char) -> bool {
        self.0.next_if_eq(&wanted).is_some()
    }

    fn choice(&mut self, depth: usize) -> Option<Node> {
        let mut choices = vec![Vec::new()];
        while let Some(next) = self.0.next_if(|&next| next != ')') {
            let class = |ranges, is_negated| Node::Class { ranges, is_negated };
            let node = match next {
                '|' => {
                    choices.push(Vec::new());
                    continue;
                }
                '^' => Node::Start,
                '$' => Node::End,
                '.' => class(vec!['\n'..='\n', '\r'..='\r'], true),
                '(' if depth < MAX_GROUP_DEPTH => self.group(depth + 1)?,
                '[' => self.class()?,
                '\\' => match self.0.next_if(|next| "DWS".contains(*next)) {
                    Some(name) => class(named_class(name.to_ascii_lowercase())?, true),
                    None => class(self.escape()?, false),
                },
                '(' | '*' | '+' | '?' => return None,
                literal => class(vec![literal..=literal], false),
            };
            let node = self.repeated(node)?;
            choices.last_mut()?.push(node);
        }
        Some(Node::Choice(choices))
    }

    fn group(&mut self, depth: usize) -> Option<Node> {
        let kind = if self.takes('?') { self.0.next()? } else { ':' };
        let node = self.choice(depth)?;
        self.0.next()?;
        match kind {
            ':' => Some(node),
            '=' | '!' => Some(Node::Ahead {
                node: node.into(),
                is_negated: kind == '!',
            }),
            _ => None,
        }
    }

    fn class(&mut self) -> Option<Node> {
        let is_negated = self.takes('^');
        let mut ranges = Ranges::new();
        while !self.takes(']') {
            let first = self.member()?;
            let mut ahead = self.0.clone();
            let is_range = ahead.next() == Some('-') && ahead.next() != Some(']');
            match &first[..] {
                [only] if is_range && only.start() == only.end() => {
                    self.0.next();
                    ranges.push(*only.start()..=*self.member()?.first()?.end());
                }
                _ => ranges.extend(first),
            }
        }
        Some(Node::Class { ranges, is_negated })
    }

    fn member(&mut self) -> Option<Ranges> {
        match self.0.next()? {
            '\\' => self.escape(),
            // Other dialects have classes within classes.
            '[' => None,
            literal => Some(vec![literal..=literal]),
        }
    }

    fn escape(&mut self) -> Option<Ranges> {
        let literal = match self.0.next()? {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            kind @ ('x' | 'u') => {
                let digits: String = self
                    .0
                    .by_ref()
                    .take(if kind == 'x' { 2 } else { 4 })
                    .collect();
                char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
            }
            name if name.is_alphanumeric() => return named_class(name),
            literal => literal,
        };
        Some(vec![literal..=literal])
    }

    fn repeated(&mut self, node: Node) -> Option<Node> {
        let times = match self.0.next_if(|next| "*+?{".contains(*next)) {
            None => return Some(node),
            Some('*') => 0..=usize::MAX,
            Some('+') => 1..=usize::MAX,
            Some('?') => 0..=1,
            Some(_) => {
                let bounds: String = self.0.by_ref().take_while(|&next| next != '}').collect();
                let (least, most) = bounds.split_once(',').unwrap_or((&bounds, &bounds));
                let most = if most.is_empty() {
                    usize::MAX
                } else {
                    most.parse().ok()?
                };
                least.parse::<u16>().ok()?.into()..=most
            }
        };
        // Laziness changes where a match ends, and not whether there is one.
        self.takes('?');
        Some(Node::Repeat(node.into(), times))
    }
}

fn named_class(name: char) -> Option<Ranges> {
    match name {
        'd' => Some(vec!['0'..='9']),
        'w' => Some(vec!['0'..='9', 'A'..='Z', '_'..='_', 'a'..='z']),
        's' => Some(vec!['\t'..='\r', ' '..=' ', '\u{a0}'..='\u{a0}']),
        _ => None,
    }
}
