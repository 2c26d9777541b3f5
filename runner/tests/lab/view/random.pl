#!/usr/bin/perl
# Does the same random things in two folders, and dies at the first difference.
#
#   random.pl SEED COUNT FOLDER FOLDER
use strict;
use warnings;
use File::Find;

my ($seed, $count, @roots) = @ARGV;
srand $seed;
sub one_of { return $_[rand @_] }
sub path { return join '/', map { one_of('a', 'b', 'c', "\xff d") } 0 .. one_of(0, 0, 1, 1, 2) }
sub opened { my ($mode, $path) = @_; open my $file, $mode, $path or return; return $file }

my %open;
my %actions = (
    make => sub { my $file = opened('>', $_[1]) or return; syswrite $file, $_[4] },
    append => sub { my $file = opened('>>', $_[1]) or return; syswrite $file, $_[4] },
    overwrite => sub { my $file = opened('+<', $_[1]) or return; sysseek $file, $_[3], 0; syswrite $file, $_[4] },
    keep_open => sub { my $file = opened('+<', $_[1]) or return; $open{ $_[0] } = $file; 1 },
    write_kept => sub { my $file = $open{ $_[0] } or return 1; sysseek $file, $_[3], 0; syswrite $file, $_[4] },
    read_kept => sub { my $file = $open{ $_[0] } or return 1; sysseek $file, 0, 0; sysread $file, my $bytes, 1e6; unpack '%32N*', "$bytes..." },
    truncate => sub { truncate $_[1], $_[3] },
    mkdir => sub { mkdir $_[1] },
    rmdir => sub { rmdir $_[1] },
    unlink => sub { unlink $_[1] },
    rename => sub { rename $_[1], $_[2] },
    link => sub { link $_[1], $_[2] },
    symlink => sub { symlink $_[3] % 2 ? 'a' : 'b', $_[1] },
    chmod => sub { chmod((-d $_[1] ? 0700 : 0400) | $_[3] & 0777, $_[1]) },
    utime => sub { utime $_[3], $_[3], $_[1] },
);

sub tree {
    my ($root, @lines) = @_;
    my $describe = sub {
        my ($mode, $links) = (lstat)[2, 3];
        my $content = -l _ ? readlink : -d _ ? '' : "$links " . unpack '%32N*', do { local $/; readline opened('<', $_) } . '...';
        push @lines, sprintf "%s %o %s\n", substr($_, length $root), $mode, $content;
    };
    find({ wanted => $describe, no_chdir => 1 }, $root);
    return join '', sort @lines;
}

for my $step (1 .. $count) {
    my @names = (sort(keys %actions), qw(make mkdir rename));
    my ($name, $from, $to, $number, $bytes) = (one_of(@names), path(), path(), int rand 9000, "$step," x rand 2000);
    my @outcomes = map { $actions{$name}->($_, "$_/$from", "$_/$to", $number, $bytes) || "$!" } @roots;
    die "step $step, $name $from $to: @outcomes\n" if $outcomes[0] ne $outcomes[1];
    my @trees = map { tree($_) } @roots;
    die "after step $step, $name $from $to:\n$trees[0]\n$trees[1]" if $trees[0] ne $trees[1];
}
print tree($roots[0]);
