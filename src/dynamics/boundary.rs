//! Keeps a position between reflecting walls, or within a period.

use super::scheme::State;
use crate::formula::{Boundary, Expr, Extents, Op, Test, View, name};

/// How many whole periods lie between `low` and x.
fn turns(x: Expr<'_>, low: f64, period: f64) -> Expr<'_> {
    ((x + -low) * period.recip()).map(Op::Floor)
}

/// `inside` for an x between these walls, and otherwise `outside`.
fn between<'g>(x: Expr<'g>, [low, high]: [f64; 2], inside: Expr<'g>, outside: Expr<'g>) -> Expr<'g> {
    let inside = if high.is_finite() { x.choose(Test::AtMost, x.constant(high), inside, outside) } else { inside };
    if low.is_finite() { x.constant(low).choose(Test::AtMost, x, inside, outside) } else { inside }
}

/// A coordinate after any number of reflections, and the factor ±1 on its velocity.
fn reflected(x: Expr<'_>, low: f64, high: f64) -> [Expr<'_>; 2] {
    let [one, minus_one] = [1.0, -1.0].map(|value| x.constant(value));
    let [image, direction] = if (high - low).is_finite() {
        let period = 2.0 * (high - low);
        let past_high = x - turns(x, low, period) * period + -high;
        let image = (x.constant(high) - past_high.map(Op::Abs)).max(x.constant(low));
        [image, past_high.choose(Test::Less, x.constant(0.0), one, minus_one)]
    } else {
        [x.constant(2.0 * if low.is_finite() { low } else { high }) - x, minus_one]
    };
    [between(x, [low, high], x, image), between(x, [low, high], one, direction)]
}

/// What `change` makes of each stretch of a vector that has one boundary. It is also given that stretch of the position.
fn by_stretches<'g>(
    boundaries: &[Boundary],
    position: &[Expr<'g>],
    vector: &[Expr<'g>],
    change: impl Fn(Boundary, Expr<'g>, Expr<'g>) -> Expr<'g>,
) -> Vec<Expr<'g>> {
    if boundaries.is_empty() {
        return vector.into();
    }
    if position.len() == boundaries.len() {
        return boundaries.iter().zip(position).zip(vector).map(|((&one, &x), &value)| change(one, x, value)).collect();
    }
    let mut end = 0;
    let stretch = |alike: &[Boundary]| {
        let view = View::consecutive(end, Extents::vector(alike.len()));
        end += alike.len();
        let [x, value] = [position[0], vector[0]].map(|all| all.viewed(Extents::vector(boundaries.len()), view));
        change(alike[0], x, value).expanded(view.extents)
    };
    vec![position[0].graph.joined(&boundaries.chunk_by(|one, next| one == next).map(stretch).collect::<Vec<_>>())]
}

/// A position with each periodic coordinate in its period.
pub fn wrapped<'g>(boundaries: &[Boundary], position: &[Expr<'g>]) -> Vec<Expr<'g>> {
    by_stretches(boundaries, position, position, |boundary, x, _| match boundary {
        Boundary::Period { low, high } => x - turns(x, low, high - low) * (high - low),
        _ => x,
    })
}

/// A state that is [`wrapped`] and reflected at the walls, with its velocity.
pub fn confined<'g>(boundaries: &[Boundary], mut state: State<'g>) -> State<'g> {
    let position = wrapped(boundaries, &state.position);
    state.position = by_stretches(boundaries, &position, &position, |boundary, x, _| match boundary {
        Boundary::Walls { low, high } => reflected(x, low, high)[0],
        _ => x,
    });
    if let Some(velocity) = state.variables.get_mut(name::VELOCITY) {
        *velocity = by_stretches(boundaries, &position, velocity, |boundary, x, v| match boundary {
            Boundary::Walls { low, high } => v * reflected(x, low, high)[1],
            _ => v,
        });
    }
    state
}

/// `value`, or NaN for a position beyond a wall.
pub fn unless_beyond_walls<'g>(boundaries: &[Boundary], position: &[Expr<'g>], value: Expr<'g>) -> Expr<'g> {
    let [zero, missing] = [0.0, f64::NAN].map(|number| value.constant(number));
    let marks = by_stretches(boundaries, position, &vec![zero; position.len()], |boundary, x, _| match boundary {
        Boundary::Walls { low, high } => between(x, [low, high], zero, missing),
        _ => zero,
    });
    marks.into_iter().fold(value, |value, mark| value + mark.total())
}
