total = 0;
for (i = 1; i <= 3; i++) total += i;
total
// expect: 6
