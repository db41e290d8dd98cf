//! The meaning of a formula's names: from its syntax to a graph.

use super::graph::Node;
use super::parse::{Syntax, Tree};
use super::provided::{OBSERVED, STEP_SIZE, is_provided};
use super::stable::Stabiliser;
use super::symbols::{Column, Symbols};
use super::{Expr, Formula, Op, Provided, Test};
use crate::error::{Error, Result, suggestion};

/// The most nodes that a model's formulas may make.
pub(super) const MAX_NODES: usize = 200_000;
/// The most terms that one formula may have once its sums are written out, and that all of a model's may.
const MAX_TERMS: usize = 2_000_000;
const MAX_MODEL_TERMS: usize = 30_000_000;
pub(super) const MAX_THETAS: usize = 256;

const FUNCTIONS: [(&str, Op); 9] = [
    ("abs", Op::Abs),
    ("sqrt", Op::Sqrt),
    ("exp", Op::Exp),
    ("log", Op::Log),
    ("sin", Op::Sin),
    ("cos", Op::Cos),
    ("tanh", Op::Tanh),
    ("softplus", Op::Softplus),
    ("sigmoid", Op::Sigmoid),
];
const FORMS: [&str; 5] = ["if", "min", "max", "clamp", "sum"];
pub(super) const RESERVED: [&str; 9] = ["x", "t", "pi", "theta", "row", "dimension", "and", "or", "not"];

const LABEL_USE: &str = "a label can only be compared with a column, by `==` or `!=`, as in `(sex == 'M')`";

/// What one formula can see.
pub(super) struct Scope<'a, 'g> {
    symbols: &'a Symbols<'g>,
    formula: &'a Formula,
    x: &'a [Expr<'g>],
    time: Expr<'g>,
    pub theta: Option<&'a [Expr<'g>]>,
    pub row: Option<Expr<'g>>,
    /// The indices of the enclosing sums, the innermost last.
    pub indices: Vec<(&'a str, usize)>,
    /// How often an index of a sum has been read.
    index_reads: usize,
    terms: usize,
    stabiliser: Stabiliser<'g>,
}

impl<'a, 'g> Scope<'a, 'g> {
    pub fn new(symbols: &'a Symbols<'g>, formula: &'a Formula, x: &'a [Expr<'g>], time: Expr<'g>) -> Self {
        let indices = Vec::new();
        let stabiliser = Stabiliser::default();
        Self { symbols, formula, x, time, theta: None, row: None, indices, index_reads: 0, terms: 0, stabiliser }
    }

    pub fn build(mut self) -> Result<Expr<'g>> {
        let value = self.value(&self.formula.root)?;
        self.symbols.terms.update(|terms| terms + self.terms);
        self.symbols.is_stabilised.update(|so_far| so_far || self.stabiliser.has_rewritten);
        Ok(value)
    }

    fn mistake(&self, tree: &Tree, message: impl std::fmt::Display) -> Error {
        self.formula.mistake(tree.at, message)
    }

    fn value(&mut self, tree: &'a Tree) -> Result<Expr<'g>> {
        let graph = self.symbols.graph;
        self.terms += 1;
        if self.terms > MAX_TERMS || self.symbols.terms.get() > MAX_MODEL_TERMS || graph.size() > MAX_NODES {
            let limit = format!("with its sums written out, a model may have at most {MAX_NODES} operations");
            return Err(self.mistake(&self.formula.root, limit));
        }
        Ok(match &tree.syntax {
            Syntax::Number(value) => graph.literal(*value),
            Syntax::Label(_) => return Err(self.mistake(tree, LABEL_USE)),
            Syntax::Name(name, indices) => self.name(tree, name, indices, None)?,
            Syntax::Call(name, arguments) => self.call(tree, name, arguments)?,
            Syntax::Negative(inner) => -self.value(inner)?,
            Syntax::Not(inner) => self.value(inner)?.compare(Test::Equal, graph.literal(0.0)),
            Syntax::Power(base, exponent) => {
                let base = self.value(base)?;
                let exponent = self.value(exponent)?;
                self.stabiliser.power(base, exponent)
            }
            Syntax::Chain(first, rest) => self.chain(first, rest)?,
        })
    }

    fn chain(&mut self, first: &'a Tree, rest: &'a [(&str, Tree)]) -> Result<Expr<'g>> {
        if let [(operator @ ("==" | "!="), second)] = rest
            && let (column, Tree { syntax: Syntax::Label(label), .. })
            | (Tree { syntax: Syntax::Label(label), .. }, column) = (first, second)
        {
            let has_label = self.has_label(column, label)?;
            return Ok(if *operator == "==" { has_label } else { -has_label + 1.0 });
        }
        let mut left = self.value(first)?;
        let zero = left.constant(0.0);
        let one = left.constant(1.0);
        // `a < b < c` is `a < b and b < c`.
        let mut result = left;
        let mut so_far = one;
        for (operator, right) in rest {
            let right = self.value(right)?;
            result = match *operator {
                "+" => result + right,
                "-" => result - right,
                "*" => result * right,
                "/" => self.stabiliser.quotient(result, right),
                "and" => result.select(right.select(one, zero), zero),
                "or" => result.select(one, right.select(one, zero)),
                "<" => left.choose(Test::Less, right, so_far, zero),
                "<=" => left.choose(Test::AtMost, right, so_far, zero),
                ">" => right.choose(Test::Less, left, so_far, zero),
                ">=" => right.choose(Test::AtMost, left, so_far, zero),
                "==" => left.choose(Test::Equal, right, so_far, zero),
                _ => left.choose(Test::Equal, right, zero, so_far),
            };
            left = right;
            so_far = result;
        }
        Ok(result)
    }

    /// 1 on the rows where a column holds this text, and 0 on the others.
    fn has_label(&mut self, column: &'a Tree, label: &str) -> Result<Expr<'g>> {
        let Syntax::Name(name, indices) = &column.syntax else { return Err(self.mistake(column, LABEL_USE)) };
        let value = self.name(column, name, indices, Some(label))?;
        if matches!(value.node(), Node::Apply(Op::Cell(_), _)) {
            Ok(value)
        } else {
            Err(self.mistake(column, LABEL_USE))
        }
    }

    fn call(&mut self, tree: &Tree, name: &str, arguments: &'a [Tree]) -> Result<Expr<'g>> {
        if name == "sum" {
            return self.sum(tree, arguments);
        }
        let function = FUNCTIONS.iter().find(|function| function.0 == name);
        if function.is_none() && !FORMS.contains(&name) {
            let known = FUNCTIONS.iter().map(|function| function.0).chain(FORMS);
            let hint = if name == "ln" { "; did you mean `log`?".into() } else { suggestion(name, known) };
            return Err(self.mistake(tree, format_args!("unknown function `{name}`{hint}")));
        }
        let values = arguments.iter().map(|argument| self.value(argument)).collect::<Result<Vec<_>>>()?;
        let wanted = match (name, function, &values[..]) {
            ("log", _, &[argument]) => return Ok(self.stabiliser.log(argument)),
            (_, Some(&(_, op)), [argument]) => return Ok(argument.map(op)),
            ("if", _, &[condition, then, otherwise]) => return Ok(condition.select(then, otherwise)),
            ("clamp", _, &[value, low, high]) => return Ok(value.max(low).min(high)),
            ("min", _, [_, _, ..]) => return Ok(pairwise(&values, Expr::min)),
            ("max", _, [_, _, ..]) => return Ok(pairwise(&values, Expr::max)),
            (_, Some(_), _) => "1 argument",
            ("if" | "clamp", ..) => "3 arguments",
            _ => "2 or more arguments",
        };
        Err(self.mistake(tree, format_args!("`{name}` takes {wanted}, not {}", values.len())))
    }

    fn sum(&mut self, tree: &Tree, arguments: &'a [Tree]) -> Result<Expr<'g>> {
        let [Tree { syntax: Syntax::Name(index, subscripts), .. }, term] = arguments else {
            return Err(self.mistake(tree, "a sum is written `sum(i, formula)`"));
        };
        if !subscripts.is_empty() || RESERVED.contains(&index.as_str()) {
            return Err(self.mistake(&arguments[0], "the index of a sum needs a name of its own, such as `i`"));
        }
        let mut total = self.time.constant(0.0);
        for coordinate in 0..self.x.len() {
            self.indices.push((index, coordinate));
            total = total + self.value(term)?;
            self.indices.pop();
        }
        Ok(total)
    }

    /// A column is compared with `label`, if there is one.
    fn name(&mut self, tree: &Tree, name: &str, indices: &'a [Tree], label: Option<&str>) -> Result<Expr<'g>> {
        let symbols = self.symbols;
        let graph = self.symbols.graph;
        let places = symbols.places.get(name).map_or(&[][..], Vec::as_slice);
        let column = self.row.zip(places.first().copied());
        let cell = |row, place| symbols.cell(row, Column { place, label: label.map(String::from) });
        let index = self.indices.iter().rev().find(|index| index.0 == name).map(|index| index.1);
        let parameter = symbols.parameters.get(name);
        if let (Some((_, place)), None) = (column, index) {
            // A table's `x` may lie beside the position, which then has an index.
            let is_taken =
                parameter.is_some() || ["t", "pi", "dimension"].contains(&name) || name == "x" && self.x.len() == 1;
            if indices.is_empty() && (is_taken || places.len() > 1) {
                let cure = format!("write `row[{place}]` for the column, or rename it");
                return Err(
                    self.mistake(tree, format_args!("`{name}` is a column and has another meaning too; {cure}"))
                );
            }
        }
        match (name, indices, index, parameter, column) {
            (_, [], Some(index), ..) => {
                self.index_reads += 1;
                Ok(graph.literal(index as f64))
            }
            (_, [], _, _, Some((row, place))) => Ok(cell(row, place)),
            (_, _, None, Some((parameter, values)), _) => {
                if indices.len() != parameter.shape.len() {
                    let wanted = ["no index", "one index", "two indices"][parameter.shape.len()];
                    return Err(self.mistake(tree, format_args!("the parameter `{name}` takes {wanted}")));
                }
                let mut place = 0;
                for (index, &length) in indices.iter().zip(&parameter.shape) {
                    place = place * length + self.index(index, name, length, length == self.x.len())?;
                }
                Ok(values[place])
            }
            ("x", [], ..) if self.x.len() == 1 => Ok(self.x[0]),
            ("x", [index], ..) => Ok(self.x[self.index(index, name, self.x.len(), true)?]),
            ("x", ..) => {
                Err(self.mistake(tree, format_args!("`x` takes one index, from x[0] to x[{}]", self.x.len() - 1)))
            }
            ("t", [], ..) => Ok(self.time),
            ("pi", [], ..) => Ok(graph.literal(std::f64::consts::PI)),
            ("dimension", [], ..) => Ok(graph.literal(self.x.len() as f64)),
            ("theta", ..) => match (self.theta, indices) {
                (Some(theta), [index]) => Ok(theta[self.index(index, name, theta.len(), false)?]),
                (Some(theta), []) if self.x.len() == 1 => Ok(theta[0]),
                (Some(_), _) => Err(self.mistake(tree, "`theta` takes one index")),
                (None, _) => Err(self.mistake(tree, "only `noise` may use `theta`")),
            },
            ("row", ..) => match (self.row, indices) {
                (Some(row), [index]) => Ok(cell(row, self.index(index, name, symbols.columns.len(), false)?)),
                (Some(_), _) => Err(self.mistake(tree, "`row` takes one index")),
                (None, _) => Err(self.mistake(tree, "only `loss` may use `row`")),
            },
            (_, _, None, ..) if places.is_empty() && is_provided(name) => self.provided(tree, name, indices),
            _ => Err(self.mistake(tree, self.unknown(name, column.is_some() || index.is_some()))),
        }
    }

    fn provided(&mut self, tree: &Tree, name: &str, indices: &'a [Tree]) -> Result<Expr<'g>> {
        self.symbols.has_read_step_size.update(|so_far| so_far || name == STEP_SIZE);
        let given = self.symbols.provided.borrow().get(name).cloned();
        let value = match (given, OBSERVED.iter().find(|observed| observed.0 == name)) {
            (Some(value), _) => value,
            (None, None) => Provided::Scalar(self.symbols.graph.parameter(f64::NAN)),
            (None, Some((_, needs))) => {
                return Err(
                    self.mistake(tree, format_args!("`{name}` needs {needs}, and is for --average and --escape"))
                );
            }
        };
        match (value, indices) {
            (Provided::Scalar(value), []) => Ok(value),
            (Provided::Scalar(_), _) => Err(self.mistake(tree, format_args!("`{name}` takes no index"))),
            (Provided::Vector(values), []) if values.len() == 1 => Ok(values[0]),
            (Provided::Vector(values), [index]) => Ok(values[self.index(index, name, values.len(), true)?]),
            (Provided::Vector(_), _) => Err(self.mistake(tree, format_args!("`{name}` takes one index"))),
        }
    }

    fn unknown(&self, name: &str, is_scalar: bool) -> String {
        let columns = || self.symbols.columns.iter().map(String::as_str).filter(|column| !column.is_empty());
        if is_scalar || RESERVED.contains(&name) {
            return format!("`{name}` cannot be used in this way");
        }
        if self.row.is_none() && columns().any(|column| column == name) {
            return format!("only `loss` may use the column `{name}`");
        }
        let parameters = self.symbols.declared.iter().map(|parameter| parameter.name.as_str());
        let hint = match suggestion(name, parameters.chain(columns()).chain(RESERVED)) {
            _ if FORMS.contains(&name) || FUNCTIONS.iter().any(|function| function.0 == name) => {
                format!("; a function is written `{name}(…)`")
            }
            _ if name == "i" => "; here it needs a sum over the coordinates, as in `sum(i, x[i]^2)`".into(),
            hint if !hint.is_empty() || self.row.is_none() => hint,
            _ if columns().next().is_none() => {
                "; the table has no header, so its columns are `row[0]` and so on".into()
            }
            _ => format!("; the table's columns are {}", columns().take(20).collect::<Vec<_>>().join(", ")),
        };
        format!("unknown name `{name}`{hint}")
    }

    /// A place in an array. Only an index that comes from a sum wraps around: `x[7]` in two dimensions is a mistake.
    fn index(&mut self, tree: &'a Tree, name: &str, length: usize, wraps: bool) -> Result<usize> {
        let reads = self.index_reads;
        match self.value(tree)?.known().filter(|index| index.fract() == 0.0) {
            Some(index) if wraps && self.index_reads > reads => Ok(index.rem_euclid(length as f64) as usize),
            Some(index) if (0.0..length as f64).contains(&index) => Ok(index as usize),
            Some(index) => {
                Err(self.mistake(tree, format_args!("`{name}` has indices 0 to {}, and this is {index}", length - 1)))
            }
            None => Err(self.mistake(tree, "an index must be a whole number that depends on neither `x` nor `t`")),
        }
    }
}

/// Combines as a balanced tree, so that many arguments do not nest deeply.
fn pairwise<'g>(values: &[Expr<'g>], combine: fn(Expr<'g>, Expr<'g>) -> Expr<'g>) -> Expr<'g> {
    match values.split_at(values.len() / 2) {
        ([], only) => only[0],
        (left, right) => combine(pairwise(left, combine), pairwise(right, combine)),
    }
}
