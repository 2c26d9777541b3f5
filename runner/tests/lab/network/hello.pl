# hello.pl HOST HOW: sends a TLS hello for HOST whole, in two TCP segments or in two TLS records.
use strict;
use warnings;
use IO::Socket::INET;

$SIG{PIPE} = 'IGNORE';
my ( $host, $how ) = @ARGV;
my %extensions = (
    0  => pack( 'n/a', pack 'C n/a', 0, $host ),
    10 => pack( 'n/a', pack 'n', 23 ),        # the curve P-256
    13 => pack( 'n/a', pack 'n', 0x0403 ),    # ECDSA with SHA-256
    21 => "\0" x 64,                          # padding, so that the name fits in the first record
);
my $extensions = join '', map { pack 'n n/a', $_, $extensions{$_} } sort { $a <=> $b } keys %extensions;
my $body       = pack 'n a32 C/a n/a C/a n/a', 0x0303, 'random', '', pack( 'n', 0xc02b ), "\0", $extensions;
my $hello      = pack( 'C x n', 1, length $body ) . $body;

sub record { pack 'C n n/a', 22, 0x0301, shift }
my @pieces = $how eq 'records'  ? record( substr $hello, 0, -8 ) . record( substr $hello, -8 )
           : $how eq 'segments' ? unpack( 'a20 a*', record($hello) )
           :                      record($hello);

my $socket = IO::Socket::INET->new("$host:443") or die "cannot connect: $!";
for (@pieces) {
    syswrite $socket, $_;
    select undef, undef, undef, 0.05;
}
my $answer = '';
sysread $socket, $answer, 1;
print $answer eq "\x16" ? 'answered' : 'closed';
