//! What a name stands for.

use super::calls::function_names;
use super::subscripts::{Edge, Indexed};
use super::{LABEL_USE, Scope};
use crate::error::{Result, suggestion};
use crate::formula::array::ExprArray;
use crate::formula::parse::{Subscript, Syntax, Tree};
use crate::formula::provided::{OBSERVED, STEP_SIZE, is_provided};
use crate::formula::shaped::{Extents, View};
use crate::formula::symbols::{Column, MAX_THETAS, RESERVED};
use crate::formula::whole::check_axes;
use crate::formula::{Expr, Provided};

const ROW_USE: &str = "only `loss` and `log_likelihood` may use";

impl<'a, 'g> Scope<'a, 'g> {
    /// 1 on the rows where a column holds this text, and 0 on the others.
    pub(super) fn has_label(&mut self, column: &'a Tree, label: &str) -> Result<ExprArray<'g>> {
        let value = match &column.syntax {
            Syntax::Name(name, subscripts) if !self.symbols.parts.places.contains_key(name) => {
                Some(self.name(column, name, subscripts, Some(label))?)
            }
            _ => None,
        };
        value
            .filter(|value| value.values.iter().all(|one| one.is_cells()))
            .ok_or_else(|| self.mistake(column, LABEL_USE))
    }

    /// A column is compared with `label`, if there is one.
    pub(super) fn name(
        &mut self,
        tree: &Tree,
        name: &str,
        subscripts: &'a [Subscript],
        label: Option<&str>,
    ) -> Result<ExprArray<'g>> {
        let symbols = self.symbols;
        let graph = symbols.graph;
        let dimension = self.x.size();
        let places = symbols.places.get(name).map_or(&[][..], Vec::as_slice);
        let column = self.row.zip(places.first().copied());
        let cell = |row, place| symbols.cell(row, Column { place, label: label.map(String::from) });
        let index = self.indices.iter().rev().find(|index| index.0 == name).map(|index| index.1);
        let own = if index.is_none() { self.own(tree, name)? } else { None };
        if let (Some((_, place)), None, []) = (column, index, subscripts) {
            // A table's `x` may lie beside the position, which then has an index.
            let is_taken = own.is_some() || ["t", "pi", "dimension"].contains(&name) || name == "x" && dimension == 1;
            if is_taken || places.len() > 1 {
                let cure = format!("write `row[{place}]` for the column, or rename it");
                return Err(
                    self.mistake(tree, format_args!("`{name}` is a column and has another meaning too; {cure}"))
                );
            }
        }
        match (name, subscripts, index, own, column) {
            (_, [], Some(index), ..) => {
                self.index_reads += 1;
                let all = || graph.counting(Extents::ONE.with(index, dimension));
                Ok(if symbols.keeps_arrays { all() } else { graph.literal(index as f64) }.into())
            }
            (_, [], _, _, Some((row, place))) => Ok(cell(row, place).into()),
            (_, _, _, Some(own), _) => self.part_of(tree, name, own, subscripts),
            ("x", ..) => self.part_of(tree, name, self.x.clone(), subscripts),
            ("t", [], ..) => Ok(self.time.into()),
            ("pi", [], ..) => Ok(graph.literal(std::f64::consts::PI).into()),
            ("dimension", [], ..) => Ok(graph.literal(dimension as f64).into()),
            ("theta", ..) => {
                let Some(theta) = self.theta else { return Err(self.mistake(tree, "only `noise` may use `theta`")) };
                if symbols.keeps_arrays {
                    return self.part_of(tree, name, ExprArray::vector(theta), subscripts);
                }
                // Those beyond the last that is drawn have no effect on the noise.
                let element = &|place: usize| theta.get(place).copied().unwrap_or_else(|| graph.literal(0.0));
                let shape = &[if subscripts.is_empty() { dimension } else { MAX_THETAS }];
                self.select(tree, &Indexed { name, shape, element, edge: Edge::Open }, subscripts)
            }
            ("row", ..) => {
                let Some(row) = self.row else { return Err(self.mistake(tree, format_args!("{ROW_USE} `row`"))) };
                if symbols.keeps_arrays {
                    let column = |place| Column { place, label: label.map(String::from) };
                    let cells = |view: View| symbols.cells(row, view.places().into_iter().map(column));
                    let all = ExprArray::whole(vec![symbols.columns.len()], row);
                    return self.select_whole(tree, name, &all, Some(&cells), subscripts);
                }
                let element = &|place| cell(row, place);
                self.select(
                    tree,
                    &Indexed { name, shape: &[symbols.columns.len()], element, edge: Edge::End },
                    subscripts,
                )
            }
            (_, _, None, ..)
                if places.is_empty() && (is_provided(name) || self.symbols.provided.borrow().contains_key(name)) =>
            {
                let value = self.provided(tree, name)?;
                self.part_of(tree, name, value, subscripts)
            }
            _ => Err(self.mistake(tree, self.unknown(name, column.is_some() || index.is_some()))),
        }
    }

    /// The model's parameter, variable or definition of this name.
    fn own(&self, tree: &Tree, name: &str) -> Result<Option<ExprArray<'g>>> {
        let symbols = self.symbols;
        if let Some(variable) = symbols.variables.iter().find(|variable| variable.name == name) {
            if symbols.keeps_arrays {
                check_axes(variable.shape.len()).map_err(|message| self.mistake(tree, message))?;
                let view = View::consecutive(variable.coordinates.start, Extents::of(&variable.shape));
                return Ok(Some(ExprArray::whole(variable.shape.clone(), self.x.values[0].view(view))));
            }
            let values: &[Expr] = &self.x.values[variable.coordinates.clone()];
            return Ok(Some(ExprArray { shape: variable.shape.clone(), values: values.into() }));
        }
        match symbols.parts.places.get(name) {
            None => Ok(symbols.parameters.get(name).cloned()),
            Some(place) if *place < self.visible_parts => Ok(Some(self.parts[place].clone())),
            Some(_) => {
                Err(self.mistake(tree, format_args!("a definition can use only those above it, and `{name}` is not")))
            }
        }
    }

    fn provided(&self, tree: &Tree, name: &str) -> Result<ExprArray<'g>> {
        self.symbols.has_read_step_size.update(|so_far| so_far || name == STEP_SIZE);
        match (self.symbols.provided.borrow().get(name), OBSERVED.iter().find(|observed| observed.0 == name)) {
            (Some(&Provided::Scalar(value)), _) => Ok(value.into()),
            (Some(Provided::Vector(values)), _) => Ok(ExprArray::vector(values)),
            (None, None) => Ok(self.symbols.graph.parameter(f64::NAN).into()),
            (None, Some((.., needs))) => {
                Err(self.mistake(tree, format_args!("`{name}` needs {needs}, and is for --average and --escape")))
            }
        }
    }

    fn unknown(&self, name: &str, is_scalar: bool) -> String {
        let columns = || self.symbols.columns.iter().map(String::as_str).filter(|column| !column.is_empty());
        if is_scalar || RESERVED.contains(&name) {
            return format!("`{name}` cannot be used in this way");
        }
        if self.row.is_none() && columns().any(|column| column == name) {
            return format!("{ROW_USE} the column `{name}`");
        }
        let built_in = RESERVED.into_iter().chain([STEP_SIZE]).chain(OBSERVED.map(|observed| observed.0));
        let hint = match suggestion(name, self.symbols.own_names().chain(columns()).chain(built_in)) {
            _ if function_names().any(|function| function == name) => format!("; a function is written `{name}(…)`"),
            _ if name == "i" => "; here it needs a sum over the coordinates, as in `sum(i, x[i]^2)`".into(),
            hint if !hint.is_empty() || self.row.is_none() => hint,
            _ if columns().next().is_none() => {
                "; the table has no header, so its columns are `row[0]` and so on".into()
            }
            _ => format!("; the table's columns are {}", columns().take(20).collect::<Vec<_>>().join(", ")),
        };
        format!("unknown name `{name}`{hint}")
    }
}
