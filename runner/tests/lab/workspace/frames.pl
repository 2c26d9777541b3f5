# Writes a UDP datagram to PORT past the kernel's firewall, in a frame for everyone and in one for the host's MAC.
use strict;
use warnings;

my ( $port, $host, $mac ) = @ARGV;
socket( my $socket, 17, 3, 0 ) or die "no raw socket: $!\n";
my $index = `cat /sys/class/net/eth0/ifindex`;
for ( [ 'ffffffffffff', '255.255.255.255' ], [ $mac =~ tr/://dr, $host ] ) {
    my ( $to, $address ) = @$_;
    my @header = ( 0x45, 0, 33, 0, 0, 64, 17, 0, 192, 0, 2, 9, split /\./, $address );
    my $sum = unpack '%32n*', pack 'C2 n3 C2 n C8', @header;
    $header[7] = 0xffff - $sum % 0xffff;
    my $frame = pack 'H12 H12 n C2 n3 C2 n C8 n4 a5', $to, '020000000002', 0x0800, @header, 9, $port, 13, 0, 'frame';
    send( $socket, $frame, 0, pack 'S n i x12', 17, 0, $index );
}
