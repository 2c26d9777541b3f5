//! Sizes and counts.

use std::fmt;
use std::str::FromStr;

use super::{Invalid, number};

/// A number of bytes, written as the engines read it: `512m`, `8g`, `1.5GiB`. Units are powers of 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemorySize(u64);

const UNITS: [(&str, u64); 5] = [("t", 1 << 40), ("g", 1 << 30), ("m", 1 << 20), ("k", 1 << 10), ("", 1)];
/// Docker refuses less.
const LEAST_MEMORY: u64 = 6 << 20;

/// A decimal number such as `1.5`, in thousandths.
fn thousandths(text: &str) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let fraction = (fraction.len() <= 3).then(|| number::<u64>(&format!("{fraction:0<3}")))??;
    number::<u64>(whole)?.checked_mul(1000)?.checked_add(fraction)
}

impl MemorySize {
    pub fn bytes(self) -> u64 {
        self.0
    }
}

impl FromStr for MemorySize {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let lower = text.trim().to_lowercase();
        let (amount, unit) = lower.split_at(lower.find(|c: char| c.is_alphabetic()).unwrap_or(lower.len()));
        let unit = unit.strip_suffix('b').unwrap_or(unit);
        let unit = unit.strip_suffix('i').unwrap_or(unit);
        let factor = UNITS.iter().find(|(name, _)| *name == unit).map(|(_, factor)| u128::from(*factor));
        let bytes = thousandths(amount.trim()).zip(factor).map(|(amount, factor)| u128::from(amount) * factor / 1000);
        let hint = "write a number and a unit, such as `512m` or `8g`";
        match bytes.and_then(|bytes| u64::try_from(bytes).ok()).filter(|bytes| *bytes <= 1 << 50) {
            Some(bytes) if bytes >= LEAST_MEMORY => Ok(Self(bytes)),
            Some(_) => Err(Invalid::new(format!("`{text}` is less than the least, which is 6m"), hint)),
            None => Err(Invalid::new(format!("`{text}` is not an amount of memory"), hint)),
        }
    }
}

impl fmt::Display for MemorySize {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // Not every engine knows `t`.
        let (unit, factor) = UNITS[1..].iter().find(|(_, factor)| self.0.is_multiple_of(*factor)).unwrap_or(&("", 1));
        f.pad(&format!("{}{unit}", self.0 / factor))
    }
}

/// Memory and swap together, or `-1` for no limit on swap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SwapLimit {
    Size(MemorySize),
    Unlimited,
}

impl FromStr for SwapLimit {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim() == "-1" { Ok(Self::Unlimited) } else { text.parse().map(Self::Size) }
    }
}

impl fmt::Display for SwapLimit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Size(size) => size.fmt(f),
            Self::Unlimited => f.pad("-1"),
        }
    }
}

/// A number of processors, such as `2` or `0.5`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CpuLimit(u64);

impl CpuLimit {
    pub fn thousandths(self) -> u64 {
        self.0
    }
}

impl FromStr for CpuLimit {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        thousandths(text.trim()).filter(|amount| (10..=4_096_000).contains(amount)).map(Self).ok_or_else(|| {
            Invalid::new(format!("`{text}` is not a number of processors"), "write a number such as `2` or `0.5`")
        })
    }
}

impl fmt::Display for CpuLimit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(format!("{}.{:03}", self.0 / 1000, self.0 % 1000).trim_end_matches('0').trim_end_matches('.'))
    }
}

as_text!(MemorySize, SwapLimit, CpuLimit);

macro_rules! count {
    ($(#[$doc:meta])* $name:ident, $what:literal, $least:literal..=$most:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        pub struct $name(u32);

        impl $name {
            pub fn get(self) -> u32 {
                self.0
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                number(text.trim()).filter(|count| ($least..=$most).contains(count)).map(Self).ok_or_else(|| {
                    let hint = concat!("write a whole number from ", $least, " to ", $most);
                    Invalid::new(format!("`{text}` is not {}", $what), hint)
                })
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

count!(
    /// The largest packet on the sandbox's networks, in bytes.
    Mtu, "an MTU", 576..=65535
);
count!(
    /// The most processes and threads that the agent may have.
    PidsLimit, "a number of processes", 16..=4194304
);
