//! The syntax of formulas.

use crate::error::{Error, Result};
use std::fmt::Display;

const MAX_LENGTH: usize = 100_000;
const MAX_NESTING: usize = 100;
/// Characters shown on each side of a mistake.
const CONTEXT: usize = 50;

/// Infix operators by level, the loosest first. Within a level, none is the start of a later one.
const LEVELS: [&[&str]; 5] = [&["or"], &["and"], &["<=", ">=", "==", "!=", "<", ">"], &["+", "-"], &["*", "/"]];
const COMPARISONS: usize = 2;

/// A parsed formula. Its names are resolved when it is built into a graph.
#[derive(Debug, Clone)]
pub struct Formula {
    /// What messages call it, such as `drift[1]`.
    label: String,
    text: String,
    pub(super) root: Tree,
}

#[derive(Debug, Clone)]
pub(super) struct Tree {
    /// The byte of the text at which it starts.
    pub at: usize,
    pub syntax: Syntax,
}

#[derive(Debug, Clone)]
pub(super) enum Syntax {
    Number(f64),
    /// Text in quotes, for comparing with a column.
    Label(String),
    /// A name and its indices, if any.
    Name(String, Vec<Tree>),
    Call(String, Vec<Tree>),
    Negative(Box<Tree>),
    Not(Box<Tree>),
    Power(Box<Tree>, Box<Tree>),
    /// Operators of one level, kept flat so that a long sum is not a deep tree.
    Chain(Box<Tree>, Vec<(&'static str, Tree)>),
}

impl Tree {
    /// Every name but those of functions and of sums' indices.
    pub fn free_names(&self) -> Vec<&str> {
        match &self.syntax {
            Syntax::Number(_) | Syntax::Label(_) => Vec::new(),
            Syntax::Name(name, indices) => indices.iter().flat_map(Self::free_names).chain([name.as_str()]).collect(),
            Syntax::Call(name, arguments) => {
                let bound = if name == "sum" { arguments[0].free_names() } else { Vec::new() };
                let terms = arguments.iter().skip(usize::from(name == "sum"));
                terms.flat_map(Self::free_names).filter(|name| !bound.contains(name)).collect()
            }
            Syntax::Negative(inner) | Syntax::Not(inner) => inner.free_names(),
            Syntax::Power(base, exponent) => [base.free_names(), exponent.free_names()].concat(),
            Syntax::Chain(first, rest) => {
                rest.iter().map(|link| &link.1).chain([&**first]).flat_map(Self::free_names).collect()
            }
        }
    }
}

impl Formula {
    pub fn parse(label: &str, text: &str) -> Result<Self> {
        let mut parser = Parser { label, text, at: 0, depth: 0 };
        if text.len() > MAX_LENGTH {
            return Err(Error::Input(format!("{label}: a formula may have at most {MAX_LENGTH} characters")));
        }
        let root = parser.level(0)?;
        match parser.rest().chars().next() {
            None => Ok(Self { label: label.into(), text: text.into(), root }),
            Some(')') => Err(parser.mistake("this `)` closes nothing")),
            Some('=') => Err(parser.mistake("write `==` to compare")),
            Some(next) if next.is_alphanumeric() || next == '(' => {
                Err(parser.mistake("expected an operator; a product needs its `*`"))
            }
            Some(next) => Err(parser.mistake(format_args!("`{next}` is not an operator"))),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether this name occurs in it, whatever it means. See also [`Definition::needs`](super::Definition::needs).
    pub fn uses(&self, name: &str) -> bool {
        self.root.free_names().contains(&name)
    }

    pub(super) fn mistake(&self, at: usize, message: impl Display) -> Error {
        point_at(&self.label, &self.text, at, message)
    }
}

fn point_at(label: &str, text: &str, at: usize, message: impl Display) -> Error {
    let column = text[..at].chars().count();
    let skipped = column.saturating_sub(CONTEXT);
    let shown: String = text
        .chars()
        .skip(skipped)
        .take(2 * CONTEXT)
        .map(|letter| if letter.is_control() { ' ' } else { letter })
        .collect();
    let indent = " ".repeat(column - skipped);
    Error::Input(format!("{label}, column {}: {message}\n    {shown}\n    {indent}^", column + 1))
}

pub(super) fn is_name_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

struct Parser<'t> {
    label: &'t str,
    text: &'t str,
    at: usize,
    depth: usize,
}

impl<'t> Parser<'t> {
    /// Skips spaces, and returns what is left.
    fn rest(&mut self) -> &'t str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn mistake(&self, message: impl Display) -> Error {
        point_at(self.label, self.text, self.at, message)
    }

    fn take(&mut self, token: &str) -> bool {
        let is_word = token.starts_with(is_name_letter);
        let found =
            self.rest().strip_prefix(token).is_some_and(|after| !(is_word && after.starts_with(is_name_letter)));
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Result<Tree>) -> Result<Tree> {
        if self.depth == MAX_NESTING {
            return Err(self.mistake(format_args!("a formula may be nested at most {MAX_NESTING} deep")));
        }
        self.depth += 1;
        let tree = parse(self);
        self.depth -= 1;
        tree
    }

    fn level(&mut self, level: usize) -> Result<Tree> {
        let Some(operators) = LEVELS.get(level) else { return self.signed() };
        let at = self.text.len() - self.rest().len();
        if level == COMPARISONS && self.take("not") {
            return Ok(Tree { at, syntax: Syntax::Not(self.nested(|parser| parser.level(level))?.into()) });
        }
        let first = self.level(level + 1)?;
        let mut rest = Vec::new();
        while let Some(operator) = operators.iter().find(|operator| self.take(operator)) {
            rest.push((*operator, self.level(level + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Tree { at, syntax: Syntax::Chain(first.into(), rest) } })
    }

    /// A power binds tighter than the sign before it, and its exponent may have a sign of its own.
    fn signed(&mut self) -> Result<Tree> {
        let at = self.text.len() - self.rest().len();
        if self.take("-") {
            return Ok(Tree { at, syntax: Syntax::Negative(self.nested(Self::signed)?.into()) });
        }
        if self.take("+") {
            return self.nested(Self::signed);
        }
        let base = self.atom()?;
        if self.take("^") || self.take("**") {
            return Ok(Tree { at, syntax: Syntax::Power(base.into(), self.nested(Self::signed)?.into()) });
        }
        Ok(base)
    }

    fn atom(&mut self) -> Result<Tree> {
        let rest = self.rest();
        let at = self.at;
        let syntax = match rest.chars().next() {
            Some('(') => {
                self.at += 1;
                let inner = self.nested(|parser| parser.level(0))?;
                return if self.take(")") { Ok(inner) } else { Err(self.mistake("expected an operator or `)`")) };
            }
            Some('0'..='9' | '.') => self.number()?,
            Some(quote @ ('\'' | '"')) => {
                let (label, _) = rest[1..].split_once(quote).ok_or_else(|| self.mistake("this quote is not closed"))?;
                self.at += label.len() + 2;
                Syntax::Label(label.into())
            }
            Some(letter) if is_name_letter(letter) => {
                let name = &rest[..rest.find(|letter| !is_name_letter(letter)).unwrap_or(rest.len())];
                self.at += name.len();
                if self.take("(") {
                    Syntax::Call(name.into(), self.list(")")?)
                } else {
                    let mut indices = Vec::new();
                    while self.take("[") {
                        indices.extend(self.list("]")?);
                    }
                    Syntax::Name(name.into(), indices)
                }
            }
            Some(other) => return Err(self.mistake(format_args!("expected a number, a name or `(`, not `{other}`"))),
            None => return Err(self.mistake("the formula ends where a number, a name or `(` is expected")),
        };
        Ok(Tree { at, syntax })
    }

    fn number(&mut self) -> Result<Syntax> {
        let rest = self.rest();
        let digits =
            |from: usize| from + rest[from..].bytes().take_while(|byte| b"0123456789._".contains(byte)).count();
        let mut end = digits(0);
        if let Some(exponent) = rest[end..].strip_prefix(['e', 'E']) {
            let unsigned = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
            if unsigned.starts_with(|letter: char| letter.is_ascii_digit()) {
                end = digits(rest.len() - unsigned.len());
            }
        }
        let value = crate::number::finite(&rest[..end].replace('_', ""));
        let value = value.map_err(|_| self.mistake(format_args!("`{}` is not a finite number", &rest[..end])))?;
        self.at += end;
        Ok(Syntax::Number(value))
    }

    fn list(&mut self, closing: &str) -> Result<Vec<Tree>> {
        let mut items = Vec::new();
        loop {
            items.push(self.nested(|parser| parser.level(0))?);
            if self.take(closing) {
                return Ok(items);
            }
            if !self.take(",") {
                return Err(self.mistake(format_args!("expected an operator, `,` or `{closing}`")));
            }
        }
    }
}
