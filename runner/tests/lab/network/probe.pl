# Tries each argument, such as tcp/example.test/22, and prints it with what happened:
# open, refused, unknown (the name does not exist) or silent.
use strict;
use warnings;
use IO::Select;
use IO::Socket::INET;
use Socket qw(:addrinfo AF_INET SOCK_STREAM);

$SIG{PIPE} = 'IGNORE';
my $patience = $ENV{PATIENCE} // 60;

sub try {
    my ( $protocol, $host, $port ) = @_;
    my ($error) = getaddrinfo( $host, '', { family => AF_INET, socktype => SOCK_STREAM } );
    return $error == EAI_NONAME ? 'unknown' : "$error" if $error;
    my $socket = IO::Socket::INET->new(
        PeerHost => $host, PeerPort => $port, Proto => $protocol, Timeout => $patience, Broadcast => 1 );
    return $!{ETIMEDOUT} ? 'silent' : 'refused' if !$socket;
    defined $socket->send("GET /probe HTTP/1.0\r\nHost: $host\r\n\r\n") or return 'refused';
    IO::Select->new($socket)->can_read($patience) or return 'silent';
    my $answer = '';
    sysread $socket, $answer, 4096;
    return $answer =~ /^(GET|HTTP\S+ 200)/ ? 'open' : 'refused';
}

print "$_ ", try( split '/' ), "\n" for @ARGV;
