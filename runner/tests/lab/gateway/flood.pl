# flood.pl ADDRESS: without waiting, sends 30,000 datagrams to closed ports there, and looks up 30,000 unlisted names.
use strict;
use warnings;
use Socket;

my ($resolver) = `cat /etc/resolv.conf` =~ /nameserver (\S+)/;
socket my $socket, AF_INET, SOCK_DGRAM, 0 or die $!;
for ( 1 .. 30_000 ) {
    my $question = pack 'n6 C/a C/a C n2', 1, 0x100, 1, 0, 0, 0, 'n' . $_ % 20_000, 'test', 0, 1, 1;
    send $socket, 'x',       0, pack_sockaddr_in( 10_000 + $_ % 20_000, inet_aton $ARGV[0] )  or die $!;
    send $socket, $question, 0, pack_sockaddr_in( 53,                   inet_aton $resolver ) or die $!;
}
