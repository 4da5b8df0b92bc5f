package tiller

var ChartMessage = chartMessage
