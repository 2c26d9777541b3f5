//! The code that hole exits with.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit(pub u8);

impl Exit {
    pub const FINE: Self = Self(0);
    /// The answer is no: drift, denied, widened, or changed.
    pub const NO: Self = Self(1);
    pub const BAD_INPUT: Self = Self(2);
    /// As `timeout` gives.
    pub const TIMED_OUT: Self = Self(124);
    /// For commands that otherwise return the agent's code.
    pub const OWN_FAILURE: Self = Self(125);
    /// What a shell reports for a command that wrote to a closed pipe.
    pub const READER_GONE: Self = Self(141);

    pub fn of_command(code: impl TryInto<u8>) -> Self {
        code.try_into().map_or(Self::OWN_FAILURE, Self)
    }
}
