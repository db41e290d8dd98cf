//! Keeps a position between reflecting walls, or within a period.

use super::scheme::State;
use crate::formula::{Boundary, Expr, Op, Test, name};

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

/// A position with each periodic coordinate in its period.
pub fn wrapped<'g>(boundaries: &[Boundary], position: &[Expr<'g>]) -> Vec<Expr<'g>> {
    let wrap = |(place, &x): (usize, &Expr<'g>)| match boundaries.get(place) {
        Some(&Boundary::Period { low, high }) => x - turns(x, low, high - low) * (high - low),
        _ => x,
    };
    position.iter().enumerate().map(wrap).collect()
}

/// A state that is [`wrapped`] and reflected at the walls, with its velocity.
pub fn confined<'g>(boundaries: &[Boundary], mut state: State<'g>) -> State<'g> {
    state.position = wrapped(boundaries, &state.position);
    for (place, boundary) in boundaries.iter().enumerate() {
        let Boundary::Walls { low, high } = *boundary else { continue };
        let [image, direction] = reflected(state.position[place], low, high);
        state.position[place] = image;
        if let Some(velocity) = state.variables.get_mut(name::VELOCITY) {
            velocity[place] = velocity[place] * direction;
        }
    }
    state
}

/// `value`, or NaN for a position beyond a wall.
pub fn unless_beyond_walls<'g>(boundaries: &[Boundary], position: &[Expr<'g>], value: Expr<'g>) -> Expr<'g> {
    boundaries.iter().zip(position).fold(value, |value, (boundary, &x)| match *boundary {
        Boundary::Walls { low, high } => between(x, [low, high], value, x.constant(f64::NAN)),
        _ => value,
    })
}
