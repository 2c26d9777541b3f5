# load.pl DOMAIN: looks up 20,000 names under DOMAIN, then holds 5,000 connections open at once.
use strict;
use warnings;
use IO::Socket::INET;

my ($domain) = @ARGV;
my ( $workers, $failed ) = ( 20, 0 );
for my $worker ( 1 .. $workers ) {
    next if fork;
    exit scalar grep { !gethostbyname "n$_-$worker.$domain" } 1 .. 20_000 / $workers;
}
$failed += $? >> 8 while wait > 0;
print "$failed look-ups failed\n";

# Half go through the proxy, half past it.
my @sockets = map {
    my $socket = IO::Socket::INET->new( "n$_.$domain:" . ( $_ % 2 ? 443 : 22 ) ) or die "connection $_: $!";
    syswrite $socket, "SSH-2.0-$_\n";
    <$socket> eq "SSH-2.0-$_\n" or die "connection $_ was not answered";
    $socket;
} 1 .. 5000;
print scalar( grep { syswrite( $_, "again\n" ) && readline($_) eq "again\n" } @sockets ), " connections are open\n";
