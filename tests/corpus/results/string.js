return 'plain "text"\nsecond line';
// expect: plain "text"
// expect: second line
