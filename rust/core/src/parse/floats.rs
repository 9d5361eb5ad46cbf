//! Decimals of up to 19 digits as floats, without reading their text again.

/// So many digits fit in a `u64`.
pub const MAX_FAST_DIGITS: usize = 19;
/// A decimal whose digits are below this always survives the way through a float.
const EXACT_DIGITS: u64 = 10u64.pow(15);
const POWERS_OF_TEN: [f64; 23] = {
    let (mut table, mut at) = ([1.0; 23], 1);
    while at < table.len() {
        table[at] = table[at - 1] * 10.0;
        at += 1;
    }
    table
};
/// For each `n`, the first 64 bits of `10^-n`, and the power of two that they are multiplied by.
const INVERSE_POWERS: [(u64, i32); 55] = {
    let (mut table, mut n) = ([(0, 0); 55], 0);
    while n < table.len() {
        // Long division of one by `5^n`, which fits in 128 bits.
        let divisor = 5u128.pow(n as u32);
        let (mut quotient, mut remainder, mut exponent) = (0u64, 1u128, 1 - n as i32);
        while quotient >> 63 == 0 {
            let bit = remainder >= divisor;
            remainder = (remainder - if bit { divisor } else { 0 }) * 2;
            (quotient, exponent) = (quotient << 1 | bit as u64, exponent - 1);
        }
        table[n] = (quotient, exponent);
        n += 1;
    }
    table
};

/// `digits / 10^decimals`, correctly rounded, or nothing where that takes more work.
/// If `exact`, it is also nothing unless the float's shortest spelling surely has these digits.
#[inline(always)]
pub fn quotient(digits: u64, decimals: usize, exact: bool) -> Option<f64> {
    if digits < EXACT_DIGITS
        && let Some(power) = POWERS_OF_TEN.get(decimals)
    {
        // Both operands are exact, so the division rounds only once.
        return Some(digits as i64 as f64 / power);
    }
    let &(inverse, exponent) = INVERSE_POWERS.get(decimals).filter(|_| digits > 0)?;
    let shift = digits.leading_zeros();
    // The true product is at least this, and less than two more.
    let product = ((u128::from(digits << shift) * u128::from(inverse)) >> 64) as u64;
    let spare = 10 + (product >> 63) as u32;
    let (half, rest) = (1 << (spare - 1), product & ((1 << spare) - 1));
    let mantissa = (product >> spare) + u64::from(rest > half);
    if rest == half || rest + 1 == half || mantissa >> 53 == 1 {
        return None;
    }
    if exact && digits >= EXACT_DIGITS {
        let above = product.wrapping_sub(mantissa << spare) as i64;
        is_shortest(digits, product, above as f64, half as f64).then_some(())?;
    }
    let exponent = exponent + 64 - shift as i32 + spare as i32 + 52 + 1023;
    Some(f64::from_bits(((exponent as u64 - 1) << 52) + mantissa))
}

/// Whether no other decimal of this length is as near to the float, and no shorter one rounds to it.
/// On the scale of `product`, the decimal is so far `above` the float, whose reach is `half`.
#[inline(always)]
fn is_shortest(digits: u64, product: u64, above: f64, half: f64) -> bool {
    const MARGIN: f64 = 3.0;
    let (step, last) = (product as f64 / digits as f64, (digits % 10) as f64);
    above.abs() + MARGIN < step / 2.0
        && last * step - above > half + MARGIN
        && (10.0 - last) * step + above > half + MARGIN
}
