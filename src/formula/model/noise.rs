//! A model's noise, and the matrix of one that is linear in θ.

use super::Instance;
use crate::error::{Result, refuse};
use crate::formula::array::shape_text;
use crate::formula::diffusion::Diffusion;
use crate::formula::file::{MAX_DIMENSION, NoiseFormulas};
use crate::formula::scope::Scope;
use crate::formula::symbols::MAX_THETAS;
use crate::formula::{Expr, Extents, Input};

impl<'g> Instance<'g> {
    /// The ξ of these θ.
    pub fn noise(&self, x: &[Expr<'g>], time: Expr<'g>, theta: &[Expr<'g>]) -> Result<Vec<Expr<'g>>> {
        if let NoiseFormulas::General(noise) = &self.definition.file.noise {
            let mut scope = Scope::new(&self.symbols, x, time);
            scope.theta = Some(theta);
            return Ok(self.like_position(scope.vector(noise)?));
        }
        let diffusion = self.diffusion(x, time)?;
        let zeros = || vec![self.graph.literal(0.0); x.len()];
        Ok(self.like_position(diffusion.map_or_else(zeros, |diffusion| diffusion.times(theta))))
    }

    /// The rows of MMᵀ, the covariance of a noise that is linear in θ. A whole position is one entry, its diagonal.
    pub fn covariance(&self, x: &[Expr<'g>], time: Expr<'g>) -> Result<Vec<Vec<Expr<'g>>>> {
        let rows = self.noise_slopes(x, time)?;
        if self.definition.keeps_arrays {
            let Some(rows) = rows else { refuse!("in a model of this size, that needs a diagonal diffusion") };
            return Ok(vec![vec![rows[0][0] * rows[0][0]]]);
        }
        let rows = rows.expect("numbers have slopes");
        Ok(rows.iter().map(|left| rows.iter().map(|right| self.graph.dot(left, right)).collect()).collect())
    }

    /// The rows of M, for a noise that is linear in θ. A whole position is one entry, the diagonal, if there is no other.
    pub fn noise_slopes(&self, x: &[Expr<'g>], time: Expr<'g>) -> Result<Option<Vec<Vec<Expr<'g>>>>> {
        let theta = self.definition.vector(self.graph, Input::Draw, self.definition.thetas);
        let noise = self.noise(x, time, &theta)?;
        if self.definition.keeps_arrays && !matches!(theta[..], [theta] if noise[0].is_elementwise_in(theta)) {
            return Ok(None);
        }
        Ok(Some(noise.iter().map(|noise| noise.total().gradient(&theta)).collect()))
    }

    /// The matrix of a model with a `diffusion`.
    pub(super) fn diffusion(&self, x: &[Expr<'g>], time: Expr<'g>) -> Result<Option<Diffusion<'g>>> {
        let mut scope = Scope::new(&self.symbols, x, time);
        let dimension = self.definition.file.dimension;
        let keeps_arrays = self.definition.keeps_arrays;
        let formulas = match &self.definition.file.noise {
            NoiseFormulas::None | NoiseFormulas::General(_) => return Ok(None),
            NoiseFormulas::Diagonal(formulas) => formulas,
            NoiseFormulas::Rows(rows) => {
                let entries = rows.iter().map(|row| scope.numbers(row)).collect::<Result<Vec<_>>>()?;
                let whole = || self.graph.joined(&entries.concat()).reshaped(Extents::of(&[dimension, rows[0].len()]));
                return Ok(Some(if keeps_arrays { Diffusion::Whole(whole()) } else { Diffusion::Rows(entries) }));
            }
        };
        if let [formula] = &formulas[..]
            && !scope.names_coordinate(formula)
            && let matrix = scope.array(formula, None)?
            && let [height, width] = matrix.shape[..]
        {
            let most = if keeps_arrays { MAX_DIMENSION } else { MAX_THETAS };
            if height != dimension || width > most {
                let wanted = format!("a matrix needs {dimension} rows and at most {most} columns");
                return Err(
                    formula.mistake(0, format_args!("this has the shape {}, and {wanted}", shape_text(&matrix.shape)))
                );
            }
            return Ok(Some(match keeps_arrays {
                true => Diffusion::Whole(matrix.values[0].expanded(matrix.extents())),
                false => Diffusion::Rows(matrix.values.chunks(width).map(Vec::from).collect()),
            }));
        }
        Ok(Some(Diffusion::Diagonal(scope.vector(formulas)?, dimension)))
    }
}
