//! The syntax of formulas.

use crate::error::{Error, Result, refuse};
use std::fmt::Display;
use toml::Value;

const MAX_LENGTH: usize = 100_000;
const MAX_NESTING: usize = 100;
/// Characters shown on each side of a mistake.
const CONTEXT: usize = 50;

/// Infix operators by level, the loosest first. Within a level, none is the start of a later one.
const LEVELS: [&[&str]; 5] = [&["or"], &["and"], &["<=", ">=", "==", "!=", "<", ">"], &["+", "-"], &["*", "/", "@"]];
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
    /// A name and its subscripts, if any.
    Name(String, Vec<Subscript>),
    Subscripted(Box<Tree>, Vec<Subscript>),
    Transposed(Box<Tree>),
    Call(String, Vec<Tree>),
    /// The argument `axis=…`.
    Axis(Box<Tree>),
    Negative(Box<Tree>),
    Not(Box<Tree>),
    /// The base and the exponent.
    Power(Box<[Tree; 2]>),
    /// Operators of one level, kept flat so that a long sum is not a deep tree.
    Chain(Box<Tree>, Vec<(&'static str, Tree)>),
}

#[derive(Debug, Clone)]
pub(super) enum Subscript {
    Index(Tree),
    /// `start:stop:step`.
    Slice(Box<[Option<Tree>; 3]>),
    /// `None`.
    NewAxis,
}

impl Subscript {
    fn free_names(&self) -> Vec<&str> {
        match self {
            Self::Index(index) => index.free_names(),
            Self::Slice(bounds) => bounds.iter().flatten().flat_map(Tree::free_names).collect(),
            Self::NewAxis => Vec::new(),
        }
    }
}

impl Tree {
    /// Every name but those of functions and of sums' indices.
    pub fn free_names(&self) -> Vec<&str> {
        match &self.syntax {
            Syntax::Number(_) | Syntax::Label(_) => Vec::new(),
            Syntax::Name(name, subscripts) => {
                subscripts.iter().flat_map(Subscript::free_names).chain([name.as_str()]).collect()
            }
            Syntax::Subscripted(inner, subscripts) => {
                subscripts.iter().flat_map(Subscript::free_names).chain(inner.free_names()).collect()
            }
            Syntax::Call(name, arguments) => match &arguments[..] {
                [index, term] if name == "sum" && !matches!(term.syntax, Syntax::Axis(_)) => {
                    let bound = index.free_names();
                    term.free_names().into_iter().filter(|name| !bound.contains(name)).collect()
                }
                _ => arguments.iter().flat_map(Self::free_names).collect(),
            },
            Syntax::Negative(inner) | Syntax::Not(inner) | Syntax::Transposed(inner) | Syntax::Axis(inner) => {
                inner.free_names()
            }
            Syntax::Power(both) => both.iter().flat_map(Self::free_names).collect(),
            Syntax::Chain(first, rest) => {
                rest.iter().map(|link| &link.1).chain([&**first]).flat_map(Self::free_names).collect()
            }
        }
    }

    /// Whether it has a slice or an `@`, outside any subscript.
    pub fn has_arrays(&self) -> bool {
        let has_slice = |all: &[Subscript]| all.iter().any(|one| matches!(one, Subscript::Slice(_)));
        match &self.syntax {
            Syntax::Number(_) | Syntax::Label(_) => false,
            Syntax::Name(_, subscripts) => has_slice(subscripts),
            Syntax::Subscripted(inner, subscripts) => has_slice(subscripts) || inner.has_arrays(),
            Syntax::Call(_, arguments) => arguments.iter().any(Self::has_arrays),
            Syntax::Negative(inner) | Syntax::Not(inner) | Syntax::Transposed(inner) | Syntax::Axis(inner) => {
                inner.has_arrays()
            }
            Syntax::Power(both) => both.iter().any(Self::has_arrays),
            Syntax::Chain(first, rest) => {
                first.has_arrays() || rest.iter().any(|(operator, tree)| *operator == "@" || tree.has_arrays())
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

    /// From text, or from a number.
    pub(super) fn of_toml(label: &str, value: &Value) -> Result<Self> {
        match value {
            Value::String(text) => Self::parse(label, text),
            Value::Integer(_) | Value::Float(_) => Self::parse(label, &value.to_string()),
            _ => refuse!("`{label}` must be one formula, in quotes"),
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
        let atom = self.atom()?;
        let base = self.suffixed(atom)?;
        if self.take("^") || self.take("**") {
            return Ok(Tree { at, syntax: Syntax::Power([base, self.nested(Self::signed)?].into()) });
        }
        Ok(base)
    }

    /// An atom with any subscripts and `.T` after it.
    fn suffixed(&mut self, mut tree: Tree) -> Result<Tree> {
        let at = tree.at;
        let is_plain = |subscripts: &[Subscript]| subscripts.iter().all(|one| matches!(one, Subscript::Index(_)));
        let syntax = loop {
            if self.take(".T") {
                break Syntax::Transposed(tree.into());
            }
            if !self.take("[") {
                return Ok(tree);
            }
            let subscripts = self.list("]", Self::subscript)?;
            match &mut tree.syntax {
                // `A[i][j]` is `A[i, j]`, which need not write out a row.
                Syntax::Name(_, earlier) if is_plain(earlier) => earlier.extend(subscripts),
                _ => break Syntax::Subscripted(tree.into(), subscripts),
            }
        };
        self.nested(|parser| parser.suffixed(Tree { at, syntax }))
    }

    fn subscript(&mut self) -> Result<Subscript> {
        if self.take("None") {
            return Ok(Subscript::NewAxis);
        }
        let start = if self.rest().starts_with(':') { None } else { Some(self.inner()?) };
        match start {
            Some(index) if !self.rest().starts_with(':') => Ok(Subscript::Index(index)),
            _ => Ok(Subscript::Slice([start, self.later_bound()?, self.later_bound()?].into())),
        }
    }

    /// The `:stop` or the `:step` of a slice.
    fn later_bound(&mut self) -> Result<Option<Tree>> {
        (self.take(":") && !self.rest().starts_with([':', ',', ']'])).then(|| self.inner()).transpose()
    }

    fn argument(&mut self) -> Result<Tree> {
        let at = self.text.len() - self.rest().len();
        if self.take("axis") && !self.rest().starts_with("==") && self.take("=") {
            return Ok(Tree { at, syntax: Syntax::Axis(self.inner()?.into()) });
        }
        self.at = at;
        self.inner()
    }

    /// A formula within brackets.
    fn inner(&mut self) -> Result<Tree> {
        self.nested(|parser| parser.level(0))
    }

    fn atom(&mut self) -> Result<Tree> {
        let rest = self.rest();
        let at = self.at;
        let syntax = match rest.chars().next() {
            Some('(') => {
                self.at += 1;
                let inner = self.inner()?;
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
                    Syntax::Call(name.into(), self.list(")", Self::argument)?)
                } else {
                    Syntax::Name(name.into(), Vec::new())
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

    fn list<T>(&mut self, closing: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            items.push(item(self)?);
            if self.take(closing) {
                return Ok(items);
            }
            if !self.take(",") {
                return Err(self.mistake(format_args!("expected an operator, `,` or `{closing}`")));
            }
        }
    }
}
